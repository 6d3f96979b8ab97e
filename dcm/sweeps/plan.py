"""Expands a scenario and its axes into a grid.

A point is one combination of axis values, and a cell is a point with one seed.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from dcm.errors import InputError
from dcm.registry import Rule
from dcm.scenarios.loading import ScenarioSource, build_scenario, read_source
from dcm.scenarios.plugins import get_plugin_files, get_user_rules, iterate_rules
from dcm.scenarios.variants import parse_variants
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.workload.scenario import PublishedFile, Scenario

MAX_POINTS = 10_000
MAX_CELLS = 100_000

Label = bool | int | float | str

_NO_LEDGER = "a sweep keeps no ledger; `dcm run` does"
_FIXED_KEY_REASONS = {
    "seed": "--seeds varies it, and --set seed=N sets the first seed",
    "kind": "the kinds report different metrics, so run one sweep per kind",
    "ledger": _NO_LEDGER,
    "stake.deposit": _NO_LEDGER,
}


class Point(NamedTuple):
    labels: Sequence[Label]
    """The value on each axis."""
    scenario: bytes
    files: Mapping[str, PublishedFile]


class CellTask(NamedTuple):
    """Everything that another machine needs to run a cell, except the plug-ins."""

    scenario: bytes
    files: Mapping[str, bytes]
    seed: int
    stored_format: int


@dataclass(frozen=True)
class Plan:
    name: str
    kind: str
    axes: Sequence[str]
    points: Sequence[Point]
    seeds: range
    plugin_files: Mapping[str, str]
    """The file name of each user rule, by rule name."""
    user_rules: Sequence[Rule]
    stored_format: int
    """The format whose rules the cells follow."""

    @property
    def cells(self) -> range:
        """The cell numbers, from 1. The seed varies fastest."""
        return range(1, len(self.points) * len(self.seeds) + 1)

    def get_point_and_seed(self, cell: int) -> tuple[Point, int]:
        point_index, seed_index = divmod(cell - 1, len(self.seeds))
        return self.points[point_index], self.seeds[seed_index]

    def get_task(self, cell: int) -> CellTask:
        point, seed = self.get_point_and_seed(cell)
        files = {name: file.content for name, file in point.files.items()}
        return CellTask(point.scenario, files, seed, self.stored_format)


class PlanBuilder:
    """Collects validated scenarios. It stores them serialized, because each may hold large arrays."""

    def __init__(self) -> None:
        self._points: list[Point] = []
        self._plugin_files: dict[str, str] = {}
        self._rules_by_id: dict[int, Rule] = {}
        self._interned_contents: dict[bytes, bytes] = {}

    def add_point(self, labels: Sequence[Label], scenario: Scenario) -> None:
        files = {name: self._intern_file(file) for name, file in scenario.get_published_files().items()}
        self._points.append(Point(labels, scenario.to_toml(), files))
        self._plugin_files |= get_plugin_files(scenario)
        self._rules_by_id |= {id(rule): rule for rule in get_user_rules(scenario)}

    def build_plan(self, name: str, kind: str, axes: Sequence[str], seeds: range, stored_format: int) -> Plan:
        user_rules = list(self._rules_by_id.values())
        return Plan(name, kind, axes, self._points, seeds, self._plugin_files, user_rules, stored_format)

    def _intern_file(self, file: PublishedFile) -> PublishedFile:
        """Points that read the same columns share one copy of the content."""
        return file._replace(content=self._interned_contents.setdefault(file.content, file.content))


def create_plan(
    source: ScenarioSource, vary: Mapping[str, Iterable[Any]], seed_count: int, overrides: Mapping[str, Any]
) -> Plan:
    """Validate every point, so that invalid input is rejected before the first cell runs."""
    table, origin, read_file = read_source(source)
    read_file = cache(read_file)
    try:
        variants = parse_variants(table)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    axes = {key: _validate_axis(key, values, overrides) for key, values in vary.items()}
    if variants and "variant" not in {*axes, *overrides}:
        axes = {"variant": list(variants), **axes}
    check_grid_size(math.prod(map(len, axes.values())), seed_count)

    builder, first_seeds = PlanBuilder(), set()
    for values in product(*axes.values()):
        labels = [_create_label(value) for value in values]
        description = ", ".join(f"{key} = {label!r:.60}" for key, label in zip(axes, labels, strict=True))
        point_origin = f"{origin} with {description}" if description else origin
        point_overrides = {**overrides, **dict(zip(axes, values, strict=True))}
        explicit_keys = {**variants.get(str(point_overrides.get("variant")), {}), **point_overrides}
        scenario = _build_point_scenario(table, point_origin, read_file, point_overrides, explicit_keys)
        builder.add_point(labels, scenario)
        first_seeds.add(scenario.seed)
    if len(first_seeds) > 1 or scenario.seed + seed_count > 2**63:
        raise InputError(f"{origin}: seed: all points must have the same seeds, and these must be under 2^63")
    seeds = range(scenario.seed, scenario.seed + seed_count)
    return builder.build_plan(scenario.name, scenario.kind, list(axes), seeds, CURRENT_FORMAT)


def check_grid_size(point_count: int, seed_count: int) -> None:
    if not (isinstance(seed_count, int) and seed_count >= 1):
        raise InputError(f"--seeds {seed_count}: expected an integer, 1 or more")
    if point_count > MAX_POINTS or point_count * seed_count > MAX_CELLS:
        raise InputError(
            f"the sweep has {point_count:,} points and {point_count * seed_count:,} cells, "
            f"and the limits are {MAX_POINTS:,} and {MAX_CELLS:,}: split it, or use fewer values or seeds"
        )


def _build_point_scenario(
    table: Mapping[str, Any],
    origin: str,
    read_file: Callable[[str], bytes],
    overrides: Mapping[str, Any],
    explicit_keys: Mapping[str, Any],
) -> Scenario:
    """Disable the ledger, and signatures unless `explicit_keys` sets them or they affect the results."""
    if explicit_keys.get("ledger", "none") != "none":
        raise InputError(f"{origin}: ledger: {_NO_LEDGER}")
    unsigned_table = {**table, "signature": "none", "ledger": "none", "stake": None}
    scenario = build_scenario(unsigned_table, origin, read_file, overrides)
    if dict(scenario).get("stream") is not None:
        raise InputError(f"{origin}: a sweep has no input for a [stream]: use equation.samples instead")
    if scenario.private_sites:
        raise InputError(f"{origin}: a sweep takes no private files: use dcm run --data, or add [synthetic]")
    is_signature_fixed = "signature" in explicit_keys or table.get("signature") == "none"
    if not is_signature_fixed and any(rule.traits.get("forges") for rule in iterate_rules(scenario)):
        return build_scenario(unsigned_table | {"signature": "ed25519"}, origin, read_file, overrides)
    return scenario


def _validate_axis(key: str, values: Iterable[Any], overrides: Mapping[str, Any]) -> list[Any]:
    if key in _FIXED_KEY_REASONS:
        raise InputError(f"--vary {key}: {_FIXED_KEY_REASONS[key]}")
    if key in overrides:
        raise InputError(f"{key} is both set and varied: remove it from --set or from --vary")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"--vary {key}: expected a list of values, got {values!r:.60}")
    distinct_values: dict[tuple[bool, Label], Any] = {}
    for value in values:
        label = _create_label(value)
        if (identity := (isinstance(label, bool), label)) in distinct_values:
            raise InputError(f"--vary {key}: duplicate value {label!r:.60}")
        distinct_values[identity] = value
        check_grid_size(len(distinct_values), 1)
    if not distinct_values:
        raise InputError(f"--vary {key}: expected at least one value")
    return list(distinct_values.values())


def _create_label(value: Any) -> Label:
    value = _convert_to_json(value) if hasattr(value, "tolist") else value
    return (
        value if isinstance(value, Label) else json.dumps(value, ensure_ascii=False, default=_convert_to_json)
    )


def _convert_to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", str(value))
