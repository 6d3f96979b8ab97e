"""Runs one cell and extracts its metrics."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from dcm.errors import InputError, ResourceError
from dcm.runs.result import Result, Stopped
from dcm.scenarios.loading import build_scenario, parse_toml
from dcm.scenarios.plugins import describe_plugin_error
from dcm.sweeps.direct_run import run_cell_scenario
from dcm.sweeps.plan import CellTask
from dcm.workload.summary import Trait, select_keys

_ORIGIN = "scenario"
_MAX_REASON_LENGTH = 500


class CellResult(msgspec.Struct, frozen=True):
    metrics: dict[str, int | float | None] = {}
    reason: str | None = None
    """Why the cell failed, or None if it succeeded."""
    is_retryable: bool = False
    """Whether the machine and not the scenario caused the failure."""
    warning: str | None = None
    """The reasons not to rely on the metrics of a cell that succeeded."""


def create_failed_result(reason: str, *, is_retryable: bool = False) -> CellResult:
    line = " ".join(reason.removeprefix(f"{_ORIGIN}: ").split())[:_MAX_REASON_LENGTH]
    return CellResult(reason=line.encode(errors="replace").decode(), is_retryable=is_retryable)


def run_cell(task: CellTask) -> CellResult:
    try:
        table = parse_toml(task.scenario, _ORIGIN)
        scenario = build_scenario(
            table, _ORIGIN, task.files.__getitem__, {"seed": task.seed}, stored_format=task.stored_format
        )
        result = run_cell_scenario(scenario)
    except (InputError, Stopped) as error:
        return create_failed_result(str(error), is_retryable=isinstance(error, ResourceError))
    except BaseException as error:  # a user's rule may raise anything, and cell processes ignore Ctrl-C
        reason = describe_plugin_error(error) or f"{type(error).__name__}: {error}"
        return create_failed_result(
            reason, is_retryable=isinstance(error, MemoryError | OSError | ImportError)
        )
    warning = " ".join(result.warnings)
    return CellResult(_extract_metrics(result), warning=warning or None)


def _extract_metrics(result: Result) -> dict[str, int | float | None]:
    excluded_keys = select_keys(result.scenario.summary_type, Trait.METADATA | Trait.IDENTITY | Trait.SETUP)
    kind_metrics = {key: value for key, value in result.summary.items() if key not in excluded_keys}
    silenced_nodes = [node for node in result.nodes if node["silenced"] is not None]
    return {
        **dict(_flatten_numbers(kind_metrics)),
        "silenced": len(silenced_nodes),
        "honest_silenced": sum(not node["attacked"] for node in silenced_nodes),
        "view_changes": result.summary["view_changes"],
    }


def _flatten_numbers(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, int | float | None]]:
    """Yield numbers under dotted names such as `coefficients.age`, with None for a non-finite value."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten_numbers(value, f"{prefix}{key}.")
        elif isinstance(value, float):
            yield f"{prefix}{key}", float(value) if math.isfinite(value) else None
        elif value is None or type(value) is int:
            yield f"{prefix}{key}", value
