"""The plot of nodes and links. Each scenario kind supplies the node positions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from dcm.messages.serialization import Array
from dcm.plotting.axes import add_legend, create_figure
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.style import GREY, INK, ORANGE
from dcm.plotting.text_formatting import format_label
from dcm.storage.formatting import CsvValue

TOPOLOGY_FIGURE = "topology"
MAX_NODE_LABELS = 40
MAX_VECTOR_ELEMENTS = 1000
"""More nodes or edges than this are rasterised, to limit the file size."""

_HONEST_COLOUR = "#dcebf5"


def plot_topology(
    nodes: Sequence[Mapping[str, CsvValue]],
    positions: Array,
    edges_by_style: Mapping[str, NDArray[np.int64]],
    caption: str,
) -> CaptionedFigure:
    """`nodes` are rows of nodes.csv. `edges_by_style` maps a line style to pairs of indices into `nodes`."""
    figure, axes = create_figure(4.2)
    for line_style, edges in edges_by_style.items():
        _plot_edges(axes, positions, edges, line_style)
    legend_entries = _plot_nodes(axes, nodes, positions)
    _label_nodes(axes, nodes, positions, np.concatenate(list(edges_by_style.values())))
    axes.set_aspect("equal", "datalim")
    axes.margins(0.14 if len(nodes) <= MAX_NODE_LABELS else 0.04)
    axes.set_axis_off()
    add_legend(figure, legend_entries, columns=3)
    return CaptionedFigure(TOPOLOGY_FIGURE, "Topology", caption, figure)


def _plot_edges(axes: Axes, positions: Array, edges: NDArray[np.int64], line_style: str) -> None:
    # One line with NaN gaps gives a much smaller file than one line per edge.
    path = np.concatenate([positions[edges], np.full((len(edges), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    is_dense = len(edges) > MAX_VECTOR_ELEMENTS
    line_width = 0.2 if is_dense else 0.7
    axes.plot(*path.T, color=GREY, linestyle=line_style, linewidth=line_width, rasterized=is_dense)


def _plot_nodes(
    axes: Axes, nodes: Sequence[Mapping[str, CsvValue]], positions: Array
) -> list[tuple[Line2D, str]]:
    """Plot a marker for each node, and return the legend entries of the categories that occur."""
    is_aggregator = np.array([node["role"] == "aggregator" for node in nodes])
    is_attacked = np.array([bool(node["attacked"]) for node in nodes])
    is_silenced = np.array([node["silenced"] is not None for node in nodes])
    base_size = float(np.clip(55 / len(nodes) ** 0.5, 2.5, 11))
    is_dense = len(nodes) > MAX_VECTOR_ELEMENTS
    categories = [
        ("aggregator", is_aggregator & ~is_attacked, "s", _HONEST_COLOUR, 7),
        ("faulty aggregator", is_aggregator & is_attacked, "D", ORANGE, 7),
        ("honest", ~is_aggregator & ~is_attacked, "o", _HONEST_COLOUR, 0),
        ("attack in the scenario", ~is_aggregator & is_attacked, "^", ORANGE, 4.5),
        ("silenced", is_silenced, "x", INK, 4.5),
    ]
    legend_entries = []
    for label, mask, marker, colour, min_size in categories:
        if mask.any():
            style: dict[str, Any] = {"marker": marker, "linestyle": "none", "mfc": colour, "mec": INK}
            size = max(base_size, min_size)
            edge_width = size / (8 if marker == "x" else 16)
            axes.plot(*positions[mask].T, ms=size, mew=edge_width, rasterized=is_dense, **style)
            legend_entries.append((Line2D([], [], ms=6, mew=0.8, **style), label))
    return legend_entries


def _label_nodes(
    axes: Axes, nodes: Sequence[Mapping[str, CsvValue]], positions: Array, edges: NDArray[np.int64]
) -> None:
    """Label all nodes, or only the aggregators, or none: whichever stays within MAX_NODE_LABELS."""
    labels_all = len(nodes) <= MAX_NODE_LABELS
    indices = [index for index, node in enumerate(nodes) if labels_all or node["role"] == "aggregator"]
    if len(indices) > MAX_NODE_LABELS:
        return
    for index in indices:
        angle = _compute_label_angle(index, positions, edges)
        offset, label = (18 * np.cos(angle), 13 * np.sin(angle)), format_label(nodes[index]["node"], 14)
        axes.annotate(
            label, positions[index], offset, textcoords="offset points", ha="center", va="center", size=8
        )


def _compute_label_angle(node_index: int, positions: Array, edges: NDArray[np.int64]) -> float:
    """Return the bisector of the widest angle between the node's edges."""
    x, y = (positions[edges[:, ::-1][edges == node_index]] - positions[node_index]).T
    angles = np.sort(np.arctan2(y, x)) if len(x) else np.zeros(1)
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    return float(angles[gaps.argmax()] + gaps.max() / 2)
