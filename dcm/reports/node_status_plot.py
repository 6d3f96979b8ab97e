"""The node-by-round heatmap of marks and silencings."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from dcm.messages.serialization import Array
from dcm.plotting.axes import add_legend, create_figure, format_round_axis
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_HEATMAP_COLUMNS, MAX_HEATMAP_ROWS, MAX_TICK_LABELS
from dcm.plotting.style import INK, RED, SKY
from dcm.plotting.text_formatting import ATTACK_FLAG, flag_attacked, format_label
from dcm.reports.run_history import NodeStatus, RunHistory
from dcm.storage.formatting import CsvValue

NODE_STATUS_FIGURE = "marks"
MIN_MISSING_OPACITY = 0.25
"""Keeps a single missing message visible in a cell that covers many."""


class StatusStyle(NamedTuple):
    colour: str
    label: str


# In order of decreasing lightness, so that they differ in greyscale.
STATUS_STYLES = {
    NodeStatus.NOT_ADMITTED: StatusStyle("#ffffff", "not yet admitted"),
    NodeStatus.RECORDED: StatusStyle("#e8ecef", "in the record"),
    NodeStatus.MISSING: StatusStyle(SKY, "not in the record"),
    NodeStatus.MARKED: StatusStyle(RED, "marked"),
    NodeStatus.REPLACED: StatusStyle("#50565c", "replaced"),
    NodeStatus.SILENCED: StatusStyle(INK, "silenced"),
}


def plot_node_statuses(history: RunHistory) -> CaptionedFigure:
    nodes = history.nodes
    node_order = list(range(len(nodes)))
    if history.run and history.run.workload.is_open:  # Workers that joined later appear with their group.
        node_order.sort(key=lambda index: int(nodes[index]["group"] or 0))
    nodes_per_cell = math.ceil(len(nodes) / MAX_HEATMAP_ROWS)
    rounds_per_cell = math.ceil(history.work_round_count / MAX_HEATMAP_COLUMNS)
    nodes_by_row = [
        node_order[start : start + nodes_per_cell] for start in range(0, len(nodes), nodes_per_cell)
    ]
    image, present_statuses = _compute_heatmap(history, nodes_by_row, rounds_per_cell)

    figure, axes = create_figure(min(1.5 + 0.115 * len(nodes), 5))
    extent = (-0.5, image.shape[1] * rounds_per_cell - 0.5, len(image) * nodes_per_cell - 0.5, -0.5)
    axes.imshow(image, extent=extent, aspect="auto", interpolation="none")
    format_round_axis(axes, history.work_round_count)
    labelled_rows = range(0, len(image), math.ceil(len(image) / MAX_TICK_LABELS))
    labels = [_format_row_label([nodes[index] for index in nodes_by_row[row]]) for row in labelled_rows]
    axes.set_yticks([(row + 0.5) * nodes_per_cell - 0.5 for row in labelled_rows], labels, size=7)
    axes.tick_params(axis="y", length=0)
    axes.grid(False)
    if len(nodes) <= 2 * MAX_TICK_LABELS:
        axes.hlines(np.arange(len(nodes) - 1) + 0.5, *extent[:2], color="white", linewidth=0.6, linestyle="-")
    legend_entries = [
        (Patch(facecolor=style.colour, edgecolor="#999", linewidth=0.4), style.label)
        for status, style in STATUS_STYLES.items()
        if status in present_statuses
    ]
    add_legend(figure, legend_entries)

    caption = f"The status of each node in each round's record. {history.plot_provider.mark_description}"
    if any(label.startswith(ATTACK_FLAG) for label in labels):
        caption += f" {ATTACK_FLAG} denotes a node to which the scenario assigns an attack."
    caption += _describe_cell_size(nodes_per_cell, rounds_per_cell)
    return CaptionedFigure(NODE_STATUS_FIGURE, "Marks and silencings", caption, figure, axes)


def _compute_heatmap(
    history: RunHistory, nodes_by_row: Sequence[Sequence[int]], rounds_per_cell: int
) -> tuple[Array, set[int]]:
    """Return the RGB colour of each cell, and the statuses that occur."""
    colours = np.array([to_rgb(STATUS_STYLES[status].colour) for status in NodeStatus])
    cell_starts = np.arange(0, history.work_round_count, rounds_per_cell)
    cell_lengths = np.diff(cell_starts, append=history.work_round_count)
    rows, present_statuses = [], set()
    for node_indices in nodes_by_row:
        statuses = np.array([history.get_node_statuses(index) for index in node_indices])
        statuses = statuses[:, : history.work_round_count]
        present_statuses |= set(np.flatnonzero(np.bincount(statuses.ravel())).tolist())
        cell_statuses = np.maximum.reduceat(statuses.max(axis=0), cell_starts)
        # With message loss nearly every cell has a missing message, so the shade shows their fraction.
        missing_fractions = (
            np.add.reduceat((statuses == NodeStatus.MISSING).mean(axis=0), cell_starts) / cell_lengths
        )
        opacity = np.maximum(missing_fractions, MIN_MISSING_OPACITY)[:, None]
        shades = opacity * colours[NodeStatus.MISSING] + (1 - opacity) * colours[NodeStatus.RECORDED]
        rows.append(np.where((cell_statuses == NodeStatus.MISSING)[:, None], shades, colours[cell_statuses]))
    return np.array(rows), present_statuses


def _format_row_label(nodes: Sequence[Mapping[str, CsvValue]]) -> str:
    first_and_last = dict.fromkeys(format_label(node["node"], 14) for node in (nodes[0], nodes[-1]))
    return flag_attacked(" – ".join(first_and_last), any(node["attacked"] for node in nodes))


def _describe_cell_size(nodes_per_cell: int, rounds_per_cell: int) -> str:
    dimensions = {"rounds": rounds_per_cell, "nodes": nodes_per_cell}
    cell_size = " of ".join(f"{count:,} {unit}" for unit, count in dimensions.items() if count > 1)
    if not cell_size:
        return ""
    return (
        f" Downsampled: a cell covers {cell_size}. It is shown as marked if it contains a mark, otherwise as "
        "silenced if it contains a silenced node. Darker blue means that more messages are not in the record."
    )
