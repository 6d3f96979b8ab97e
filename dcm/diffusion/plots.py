"""The report figures of `kind = "diffusion"`."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from matplotlib.ticker import PercentFormatter

from dcm.consensus.round import RoundResult
from dcm.diffusion.fit_plot import FIT_FIGURE, plot_batch_fit_gaps
from dcm.diffusion.protocol.computation import decode_rejections
from dcm.diffusion.scenario import DiffusionScenario
from dcm.diffusion.sources.file_source import FileSource
from dcm.plotting.axes import add_legend, create_figure, describe_downsampling, format_round_axis, plot_curve
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.graph_layout import compute_graph_layout, find_nearest_nodes, project_coordinates
from dcm.plotting.limits import MAX_HEATMAP_ROWS, MAX_TICK_LABELS
from dcm.plotting.style import GREEN, GREY
from dcm.plotting.text_formatting import ATTACK_FLAG, flag_attacked, format_label
from dcm.plotting.topology_plot import TOPOLOGY_FIGURE, plot_topology
from dcm.workload.plots import ColumnGroup, PlotData

MAX_PLOTTED_NODES = 2000
MAX_PLOTTED_EDGES = 50_000


class DiffusionPlotProvider:
    figure_names: ClassVar[Sequence[str]] = (FIT_FIGURE, "learning", TOPOLOGY_FIGURE, "rejections")
    mark_description = (
        "A node is marked when most of the neighbours that received its estimate rejected it. "
        "No node is ever silenced."
    )

    def __init__(self, scenario: DiffusionScenario) -> None:
        self._scenario, self._graph = scenario, scenario.graph
        self._is_signed = scenario.signature != "none"
        source = scenario.experiment.source
        self._file_source = source if isinstance(source, FileSource) else None
        self.rejections = array("I")

    def select_columns(self, header: Sequence[str]) -> Sequence[ColumnGroup]:
        decibel_groups = [ColumnGroup(column, [column]) for column in header if column.endswith("_db")]
        return [ColumnGroup("the error", ["error"]), *decibel_groups]

    def add_round(self, result: RoundResult) -> None:
        for node_pair in decode_rejections(result.content).tolist():
            self.rejections.extend((result.record.round, *node_pair))

    def get_banner_notes(self, summary: Mapping[str, Any]) -> Sequence[str]:
        unsigned = self._scenario.describe_summary(summary).get("unsigned", "nothing")
        return [] if unsigned == "nothing" else [f"Not signed, but computed again from the seed: {unsigned}."]

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]:
        if self._file_source and (fit_figure := plot_batch_fit_gaps(self._file_source, data.nodes)):
            yield fit_figure
        if len(data.columns["round"]):
            yield self._plot_learning_curves(data)
        yield self._plot_topology(data)
        if len(data.rejections):
            yield self._plot_rejections(data)

    def _plot_learning_curves(self, data: PlotData) -> CaptionedFigure:
        scenario, round_numbers = self._scenario, data.columns["round"]
        round_count = int(round_numbers[-1]) + 1
        metric_name = scenario.experiment.metric_name
        labels = {f"{metric_name}_db": "all nodes"}
        if scenario.attacks:
            labels[f"honest_{metric_name}_db"] = "honest nodes"
        figure, axes = create_figure()
        for column, label in labels.items():
            plot_curve(axes, round_numbers, data.columns[column], label=label)

        caption = f"The mean of {scenario.trials:,} trials." if scenario.trials > 1 else "One trial."
        if self._file_source:
            caption += " The error is the distance from the batch fit's predictions."
        signed_count = data.round_count if self._is_signed else 0
        if signed_count:
            axes.axvspan(-0.5, signed_count - 0.5, color=GREEN, alpha=0.13, lw=0, label="signed in trial 1")
            caption += f" Rounds 0 to {signed_count - 1} of trial 1 are signed."
        if signed_count < round_count or scenario.trials > 1:
            unsigned_rounds = "The other rounds" if signed_count else "All rounds"
            caption += f" {unsigned_rounds} are unsigned, and were recomputed from the seed."
        if not self._file_source and (steady_start := scenario.experiment.steady_state_start) < round_count:
            axes.axvline(steady_start, color=GREY, linestyle=":", label="start of the summary's window")
        caption += describe_downsampling(len(round_numbers))
        format_round_axis(axes, round_count)
        axes.set_ylabel(f"{metric_name.upper()} (dB)")
        add_legend(figure, columns=2)
        return CaptionedFigure("learning", "Learning curves", caption, figure, axes)

    def _plot_topology(self, data: PlotData) -> CaptionedFigure:
        graph = self._graph
        node_count = len(graph.names)
        if node_count <= MAX_PLOTTED_NODES:
            selected_nodes = list(range(node_count))
        else:
            selected_nodes = find_nearest_nodes(graph.edges.tolist(), MAX_PLOTTED_NODES)
        subgraph_indices = np.full(node_count, -1)
        subgraph_indices[selected_nodes] = np.arange(len(selected_nodes))
        edges = subgraph_indices[graph.edges]
        edges = edges[(edges >= 0).all(axis=1)]
        edges = edges[:: max(1, math.ceil(len(edges) / MAX_PLOTTED_EDGES))]
        clusters = graph.clusters[selected_nodes]
        is_intra_cluster = clusters[edges[:, 0]] == clusters[edges[:, 1]]

        caption = "Linked nodes exchange estimates."
        if not is_intra_cluster.all():
            caption += " Dashed links connect different clusters."
        if self._scenario.attacks:
            caption += " The attacked nodes are those of trial 1."
        if len(edges) < len(graph.edges) or len(selected_nodes) < node_count:
            caption += (
                f" Truncated to {len(selected_nodes):,} of {node_count:,} nodes, those nearest to the first "
                f"node, and {len(edges):,} of {len(graph.edges):,} links."
            )
        if graph.coordinates is None:
            positions = compute_graph_layout(len(selected_nodes), edges.tolist(), is_intra_cluster.tolist())
        else:
            positions = project_coordinates(graph.coordinates[selected_nodes])
        rows_by_name = {row["node"]: row for row in data.nodes}
        rows = [rows_by_name[graph.names[index]] for index in selected_nodes]
        edges_by_style = {"-": edges[is_intra_cluster], "--": edges[~is_intra_cluster]}
        return plot_topology(rows, positions, edges_by_style, caption)

    def _plot_rejections(self, data: PlotData) -> CaptionedFigure:
        names, attacked_names = self._graph.names, {row["node"] for row in data.nodes if row["attacked"]}
        round_adjective = "signed" if self._is_signed else "recorded"
        node_pairs, rejection_counts = np.unique(data.rejections[:, 1:], axis=0, return_counts=True)
        nodes_per_cell = math.ceil(len(names) / MAX_HEATMAP_ROWS)
        grid_size = math.ceil(len(names) / nodes_per_cell)
        fractions = np.zeros((grid_size, grid_size))
        np.maximum.at(fractions, tuple(node_pairs.T // nodes_per_cell), rejection_counts / data.round_count)

        figure, axes = create_figure(4.2)
        axis_limit = grid_size * nodes_per_cell - 0.5
        image = axes.imshow(
            np.ma.masked_equal(fractions, 0),
            "Blues",
            vmin=0,
            vmax=1,
            interpolation="none",
            extent=(-0.5, axis_limit, axis_limit, -0.5),
        )
        figure.colorbar(
            image, label=f"fraction of the {round_adjective} rounds", format=PercentFormatter(1), shrink=0.8
        )
        ticks = range(0, len(names), math.ceil(len(names) / (MAX_TICK_LABELS * 3 // 4)))
        labels = [
            flag_attacked(format_label(names[tick], 14), names[tick] in attacked_names) for tick in ticks
        ]
        axes.set_xticks(ticks, labels, size=7, rotation=90)
        axes.set_yticks(ticks, labels, size=7)
        axes.set(xlabel="rejected node", ylabel="rejecting node")
        axes.grid(False)
        axes.spines[:].set_visible(True)

        caption = (
            f"Rejections in the {data.round_count:,} {round_adjective} rounds of trial 1. "
            "A white cell means no rejection."
        )
        if attacked_names:
            caption += f" {ATTACK_FLAG} denotes an attacked node."
        if nodes_per_cell > 1:
            caption += (
                f" Downsampled: a cell is the maximum of {nodes_per_cell} by {nodes_per_cell} node pairs."
            )
        return CaptionedFigure("rejections", "Rejections", caption, figure)
