"""The round inspector's data, compressed to fit a size budget. round_inspector.js decodes it."""

import base64
import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dcm.plotting.axes import find_start_time
from dcm.plotting.style import ARM_COLOURS
from dcm.plotting.text_formatting import format_text
from dcm.reports.node_status_plot import STATUS_STYLES
from dcm.reports.run_history import NodeStatus, RunHistory
from dcm.workload.plots import ColumnGroup, StickFigure

DIGIT_COUNT = 4
FULL_DIGIT_COUNT = 7
EXPONENT_BIAS = 400
COORDINATE_STEPS = 2**14
"""The resolution of a stick figure along its longest side."""

type SeriesByKey = dict[str, NDArray[np.uint32]]


def build_inspector_data(
    history: RunHistory, range_note: str, command_options: str, byte_budget: int
) -> dict[str, Any]:
    """Each series is included for all rounds or for none. `omitted` names those that exceed `byte_budget`.

    `range_note` says where the data of a failed audit end. `command_options` are appended to `dcm show`.
    """
    included: dict[str, str] = {}
    omitted = []
    for name, series in _iterate_series_groups(history):
        encoded = {key: encode_series(values) for key, values in series.items()}
        if (size := sum(map(len, encoded.values()))) <= byte_budget:
            included |= encoded
            byte_budget -= size
        else:
            omitted.append(name)
    # rounds.csv can skip rounds. Only the rows before the first skipped round can be inspected.
    round_numbers = history.columns["round"]
    round_count = max(history.round_count, int((round_numbers == np.arange(len(round_numbers))).sum()))
    if round_count < history.derived_round_count:
        range_note = f"{range_note} From round {round_count} on, rounds.csv skips rounds.".lstrip()
    nodes = history.nodes if history.round_count else []
    return {
        "round_count": round_count,
        "range_note": range_note,
        "command_options": command_options,
        "certified_round_count": history.round_count,
        "aggregator_count": history.aggregator_count,
        "committees": [[committee.first_round, committee.names] for committee in history.committees],
        "nodes": [[format_text(node["node"]), node["silenced"]] for node in nodes],
        "status_styles": [STATUS_STYLES[status] for status in NodeStatus],
        "columns": [
            label
            for column in history.columns
            for label in (column, f"{column} − t₀")
            if f"headers {label}" in included
        ],
        "exponent_bias": EXPONENT_BIAS,
        "stick_figure": _describe_stick_figure(history.stick_figure) if "points" in included else None,
        "series": included,
        "omitted": omitted,
    }


def encode_series(values: NDArray[np.uint32]) -> str:
    """Split 32-bit values into four byte planes, which compress better; deflate; encode as base64."""
    byte_planes = np.ascontiguousarray(values).view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(byte_planes.tobytes())).decode()


def _iterate_series_groups(history: RunHistory) -> Iterator[tuple[str, SeriesByKey]]:
    """Yield in descending priority: the first column group, the consensus data, the other column groups."""
    column_series = [(group.name, _encode_columns(history, group)) for group in history.column_groups]
    yield from column_series[:1]
    signer_masks = np.array(history.signer_masks, "<u8").view("<u4")
    yield "views and votes", {"views": np.array(history.views, "<u4"), "signer masks": signer_masks}
    yield "node statuses", _split_triples("status changes", history.status_changes)
    yield "rejections", _split_triples("rejections", history.rejections)
    if history.stick_figure:
        yield "the stick figure", {"points": _quantize_points(history.stick_figure)}
    yield from column_series[1:]


def _describe_stick_figure(figure: StickFigure | None) -> dict[str, Any]:
    assert figure is not None
    return {
        "point_counts": figure.point_counts,
        "rounds_per_frame": figure.rounds_per_frame,
        "period": figure.period,
        "unit": _compute_unit_length(figure),
        "colours": ARM_COLOURS,
    }


def _compute_unit_length(figure: StickFigure) -> float:
    return float(np.ptp(figure.frames, axis=(0, 1)).max() or 1) / COORDINATE_STEPS


def _quantize_points(figure: StickFigure) -> NDArray[np.uint32]:
    """Order the values by point, coordinate and frame, so that consecutive ones are similar and compress."""
    offsets = figure.frames - figure.frames.min(axis=(0, 1))
    return np.rint(offsets / _compute_unit_length(figure)).astype("<u4").transpose(1, 2, 0).ravel()


def _encode_columns(history: RunHistory, group: ColumnGroup) -> SeriesByKey:
    digit_count = FULL_DIGIT_COUNT if group.has_full_precision else DIGIT_COUNT
    series: SeriesByKey = {}
    for column in group.columns:
        values = history.columns[column]
        if group.is_elapsed_time:
            column, values = f"{column} − t₀", values - find_start_time(values)
        pairs = [_round_to_decimal(value, digit_count) for value in values.tolist()]
        significands, headers = np.array(pairs, "<u4").reshape(-1, 2).T
        series |= {f"significands {column}": significands, f"headers {column}": headers}
    return series


def _round_to_decimal(value: float, digit_count: int) -> tuple[int, int]:
    """Round `value` to `digit_count` digits. A shorter binary format would make the page round it again.

    Return the digits as an integer, and a header: 2 * (decimal exponent + EXPONENT_BIAS) + sign bit.
    A biased exponent of 0 denotes infinity if the integer is 1, and NaN otherwise.
    """
    if not math.isfinite(value):
        return math.isinf(value), value < 0
    digits, exponent = f"{abs(value):.{digit_count - 1}e}".replace(".", "").split("e")
    return int(digits), 2 * (int(exponent) - digit_count + 1 + EXPONENT_BIAS) + (value < 0)


def _split_triples(name: str, triples: ArrayLike) -> SeriesByKey:
    values = np.array(triples, "<u4").reshape(-1, 3)
    return {f"{name} {component}": values[:, component] for component in range(3)}
