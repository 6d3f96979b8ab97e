"""The report figures of `kind = "znn"`."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcm.consensus.round import RoundResult
from dcm.messages.serialization import Array
from dcm.plotting.axes import (
    add_legend,
    create_figure,
    describe_downsampling,
    format_round_axis,
    plot_curve,
    use_log_scale,
)
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_HEATMAP_COLUMNS
from dcm.plotting.style import COLOURS, FIGURE_HEIGHT, FIGURE_WIDTH, GREY, INK, RED
from dcm.plotting.text_formatting import format_label
from dcm.plotting.topology_plot import TOPOLOGY_FIGURE, plot_topology
from dcm.storage.formatting import CsvValue
from dcm.workload.plots import ColumnGroup, PlotData, StickFigure, count_rows
from dcm.znn.problems.robot.problem import RobotProblem
from dcm.znn.robot_plots import RobotPlots
from dcm.znn.scenario import ZnnScenario
from dcm.znn.solution_plots import SolutionPlots
from dcm.znn.streams.computation import StreamState


class ZnnPlotProvider:
    figure_names: ClassVar[Sequence[str]] = (
        "error",
        "group-errors",
        *SolutionPlots.figure_names,
        *RobotPlots.figure_names,
        "weights",
        TOPOLOGY_FIGURE,
    )
    mark_description = "A worker is marked when its result fails its group's screen."
    rejections = ()

    def __init__(self, scenario: ZnnScenario) -> None:
        self._scenario, problem = scenario, scenario.problem
        self._form_plots = (
            RobotPlots(problem, bool(scenario.stream))
            if isinstance(problem, RobotProblem)
            else SolutionPlots(scenario)
        )
        self._sample_count = 0
        """Of a stream, whose unusable samples have a round but are not counted."""
        self._weight_columns = [f"weight_{group}" for group in range(1, len(scenario.groups) + 1)]

    def select_columns(self, header: Sequence[str]) -> Sequence[ColumnGroup]:
        group_columns = [column for column in header if column.startswith("group_error_")]
        return [
            ColumnGroup("the error", ["error"]),
            ColumnGroup("t", ["t"], has_full_precision=True, is_elapsed_time=bool(self._scenario.stream)),
            *(ColumnGroup(column, [column]) for column in header if column.endswith("_error")),
            ColumnGroup("the weights", self._weight_columns),
            ColumnGroup("the solution", self._form_plots.columns),
            *([ColumnGroup("the groups' errors", group_columns)] if group_columns else []),
        ]

    def add_round(self, result: RoundResult) -> None:
        state = result.next_round.computation
        if isinstance(state, StreamState):
            if (sample_count := state.history.sample_count) > self._sample_count:
                self._sample_count, X = sample_count, result.content.solution
                self._form_plots.add_stream_sample(result.record.round, state.problem, sample_count - 1, X)
        elif isinstance(self._form_plots, SolutionPlots) and not self._scenario.stream:
            self._form_plots.add_solution(result.record.round, result.content.solution)

    def get_banner_notes(self, summary: Mapping[str, Any]) -> Sequence[str]:
        return ()

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]:
        if count_rows(data):
            yield self._plot_error(data)
            yield from self._form_plots.create_figures(data)
            yield self._plot_weights(data)
            if "group_error_2" in data.columns:
                yield self._plot_group_errors(data)
        if data.nodes:
            yield self._plot_topology(data)

    def create_stick_figure(self, data: PlotData) -> StickFigure | None:
        plots = self._form_plots
        return plots.create_stick_figure(data) if isinstance(plots, RobotPlots) and count_rows(data) else None

    def _plot_error(self, data: PlotData) -> CaptionedFigure:
        round_count = count_rows(data)
        labels = {"error": self._scenario.problem.error_label, "solution_error": "distance from the truth"}
        errors = {label: data.columns[name] for name, label in labels.items() if name in data.columns}
        figure, axes = create_figure()
        for label, error in errors.items():
            plot_curve(axes, np.arange(round_count, dtype=float), error, label=label)
        caption = "The error of each round's solution, measured against the next sample."
        if use_log_scale(axes) and any((error == 0).any() for error in errors.values()):
            caption += " An error of zero lies below the range of the log scale."
        if isinstance(problem := self._scenario.problem, RobotProblem):
            axes.axhline(problem.settings.tolerance, color=GREY, ls="-", lw=0.8, label="tolerance")
            caption += (
                " It combines metres and radians." if problem.target.has_orientation else " It is in metres."
            )
        self._plot_events(axes, data)
        if data.is_summarised and (settling_time := data.summary.get("settling_time")):
            caption += f" The error has settled after {settling_time:.4g} s."
        if self._scenario.stream:
            caption += " A round has none if no usable sample followed it."
        elif data.is_summarised and (steady_start := self._scenario.count_transient_rounds(round_count)):
            axes.axvspan(-0.5, steady_start - 0.5, color=GREY, alpha=0.12, linewidth=0)
            caption += f" The summary's metrics start at round {steady_start}, after the shaded transient."
        format_round_axis(axes, round_count)
        axes.set_ylabel("error")
        add_legend(figure, columns=2 if len(axes.lines) > 1 else 3)
        return CaptionedFigure("error", "Error", caption + describe_downsampling(round_count), figure, axes)

    def _plot_group_errors(self, data: PlotData) -> CaptionedFigure:
        groups, round_numbers = self._scenario.groups, np.arange(count_rows(data), dtype=float)
        figure, axes = create_figure()
        for number, group in enumerate(groups[: len(COLOURS)], 1):
            label = f"{number}: {format_label(group.model, 16)}"
            plot_curve(axes, round_numbers, data.columns[f"group_error_{number}"], label=label)
        use_log_scale(axes)
        format_round_axis(axes, count_rows(data))
        axes.set_ylabel("error")
        add_legend(figure, columns=3 if len(groups) in (5, 6) else 4, title="group")
        caption = "The error of each group's own result, before weighting. A gap is a round without a step."
        if len(groups) > len(COLOURS):
            caption += f" The first {len(COLOURS)} of {len(groups)} groups are plotted."
        caption += describe_downsampling(count_rows(data))
        return CaptionedFigure("group-errors", "Each group's error", caption, figure, axes)

    def _plot_events(self, axes: Axes, data: PlotData) -> None:
        """Draw a vertical line in each round in which an attack starts or a worker is silenced."""
        events: dict[str, tuple[Set[CsvValue], str, str]] = {
            "an attack starts": ({attack.start for attack in self._scenario.attacks}, RED, "--"),
            "workers are silenced": ({node["silenced"] for node in data.nodes}, INK, ":"),
        }
        for label, (values, colour, line_style) in events.items():
            if rounds := sorted(
                value for value in values if isinstance(value, int) and value < count_rows(data)
            ):
                transform = axes.get_xaxis_transform()
                axes.vlines(
                    rounds,
                    0,
                    1,
                    color=colour,
                    ls=line_style,
                    label=label,
                    transform=transform,
                    lw=0.8,
                    zorder=1.5,
                )

    def _plot_weights(self, data: PlotData) -> CaptionedFigure:
        weights = np.array([data.columns[column] for column in self._weight_columns])
        if len(weights) <= len(COLOURS):
            figure, axes, note = self._plot_weight_panels(weights)
        else:
            figure, axes, note = _plot_weight_heatmap(weights)
        format_round_axis(axes, count_rows(data))
        aggregation = self._scenario.aggregation
        method = (
            f"{aggregation.weights} weighting" if aggregation.weights else f"the screen {aggregation.screen}"
        )
        caption = f"Each group's weight in the solution, by {method}."
        return CaptionedFigure("weights", "Weights", caption + note, figure, axes)

    def _plot_weight_panels(self, weights: Array) -> tuple[Figure, Axes, str]:
        """Use one panel per group, because oscillating weights would obscure each other in shared axes."""
        group_count, round_count = weights.shape
        figure = Figure(figsize=(FIGURE_WIDTH, max(FIGURE_HEIGHT, 0.55 * group_count + 0.6)))
        panels = figure.subplots(group_count, sharex=True, squeeze=False)[:, 0]
        for index, (axes, group, weight) in enumerate(
            zip(panels, self._scenario.groups, weights, strict=True)
        ):
            plot_curve(axes, np.arange(round_count, dtype=float), weight, color=COLOURS[index], linewidth=0.9)
            axes.set_ylim(min(0, weight.min()), 1.05 * weight.max() or 1)
            axes.locator_params("y", nbins=2)
            label = f"group {index + 1}\n{format_label(group.model, 12)}\nmean {weight.mean():.2f}"
            axes.text(1.02, 0.5, label, transform=axes.transAxes, va="center", size=8)
        figure.supylabel("weight", size=9)
        note = " Each panel has its own scale." if group_count > 1 else ""
        return figure, panels[-1], note + describe_downsampling(round_count)

    def _plot_topology(self, data: PlotData) -> CaptionedFigure:
        """Place the aggregators on an inner circle, and each group's workers in a sector of an outer one."""
        nodes, group_count = data.nodes, len(self._scenario.groups)
        is_aggregator = np.array([node["role"] == "aggregator" for node in nodes])
        aggregators, workers = np.flatnonzero(is_aggregator), np.flatnonzero(~is_aggregator)
        group_indices = np.array([int(node["group"] or 0) - 1 for node in nodes])
        sectors, radii = group_indices + 0.5, np.full(len(nodes), 0.4 if group_count > 1 else 0.0)
        sector_width = 0.85 if group_count > 1 else 1
        ring_count = min(1 + len(nodes) // 150, 9)  # Many workers are staggered over several rings.
        for group_index in range(group_count):
            members = workers[group_indices[workers] == group_index]
            ranks = np.arange(len(members))
            sectors[members] += sector_width * ((ranks + 0.5) / max(len(members), 1) - 0.5)
            radii[members] = 1 - 0.05 * (ranks % ring_count)
        # A successor comes after the aggregator that it replaces, which is drawn further in, without links.
        serving = dict(zip(group_indices[aggregators].tolist(), aggregators.tolist(), strict=True))
        aggregators_by_group = np.array([serving[group_index] for group_index in range(group_count)])
        radii[np.setdiff1d(aggregators, aggregators_by_group)] = 0.17
        angles = 2 * np.pi * sectors / group_count
        positions = np.column_stack([radii * np.sin(angles), radii * np.cos(angles)])
        edges_by_style = {
            "-": np.array(list(combinations(aggregators_by_group, 2)), np.int64).reshape(-1, 2),
            ":": np.column_stack([aggregators_by_group[group_indices[workers]], workers]),
        }
        caption = (
            "Workers send their steps to their group's aggregator, and the aggregators agree on each record."
        )
        if len(aggregators) > group_count:
            caption += " An aggregator without links has been replaced."
        return plot_topology(nodes, positions, edges_by_style, caption)


def _plot_weight_heatmap(weights: Array) -> tuple[Figure, Axes, str]:
    group_count, round_count = weights.shape
    figure, axes = create_figure()
    rounds_per_cell = math.ceil(round_count / MAX_HEATMAP_COLUMNS)
    maxima = np.maximum.reduceat(weights, np.arange(0, round_count, rounds_per_cell), axis=1)
    extent = (-0.5, maxima.shape[1] * rounds_per_cell - 0.5, group_count + 0.5, 0.5)
    image = axes.imshow(maxima, "cividis", extent=extent, aspect="auto", interpolation="none", vmin=0)
    figure.colorbar(image, label="weight")
    axes.set_ylabel("group")
    axes.grid(False)
    note = f" Downsampled: a cell is the maximum of {rounds_per_cell:,} rounds."
    return figure, axes, note if rounds_per_cell > 1 else ""
