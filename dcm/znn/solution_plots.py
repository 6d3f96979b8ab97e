"""The report figures of X against the exact solution, for every form that has one."""

import math
from array import array
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from dcm.messages.complex_parts import stack_parts
from dcm.messages.serialization import Array
from dcm.plotting.axes import add_legend, describe_downsampling, find_start_time, plot_curve, plot_envelope
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_CURVE_POINTS
from dcm.plotting.style import FIGURE_HEIGHT, FIGURE_WIDTH, INK, SKY
from dcm.plotting.text_formatting import format_label
from dcm.workload.plots import PlotData, count_rows
from dcm.znn.problems.problem import Problem
from dcm.znn.scenario import ZnnScenario

MAX_PLOTTED_ENTRIES = 6
DETAIL_ROUND_COUNT = 300
"""The number of rounds in the detail figure of a long run."""


class SolutionPlots:
    figure_names = ("solution", "solution-detail")

    def __init__(self, scenario: ZnnScenario) -> None:
        self._scenario = scenario
        self._problem = problem = scenario.problem
        row_count, column_count = problem.solution_shape
        # The multipliers of `minimize` follow its variables, and are not plotted.
        self._entry_count = len(dict(scenario.equation).get("variables", ())) or row_count * column_count
        # The panel of each imaginary part follows that of its real part.
        part_count = 2 if problem.is_complex else 1
        part_size = self._entry_count // part_count
        plotted_count = min(part_size, MAX_PLOTTED_ENTRIES // part_count)
        first_indices = np.linspace(0, part_size - 1, plotted_count).round().astype(int)
        self._entry_indices = np.add.outer(first_indices, part_size * np.arange(part_count)).ravel()
        self._entry_labels = {
            problem.get_entry_column(index): format_label(problem.get_entry_name(index), 12)
            for index in self._entry_indices.tolist()
        }
        self.columns = list(self._entry_labels)
        self._exact_rows = array("d")
        """Flattened rows: the round number, the time, and the exact entries."""

    def add_solution(self, round_number: int, X: Array) -> None:
        # Round k yields the solution for sample k + 1.
        self._add_exact_solution(round_number, self._problem, round_number + 1, X)

    def add_stream_sample(self, round_number: int, problem: Problem, index: int, X: Array) -> None:
        """Only the `problem` of its own round can read sample `index`."""
        self._add_exact_solution(round_number, problem, index, X)

    def _add_exact_solution(self, round_number: int, problem: Problem, index: int, X: Array) -> None:
        exact_solution = problem.compute_exact_solution(index, X.reshape(problem.shape))
        assert exact_solution is not None
        self._exact_rows.extend((round_number, problem.get_time(index)))
        self._exact_rows.extend(exact_solution.ravel()[self._entry_indices])

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]:
        if (solutions := data.solutions) is not None and not self._scenario.stream:
            for round_number, X in enumerate(
                stack_parts(solutions) if np.iscomplexobj(solutions) else solutions
            ):
                self.add_solution(round_number, X)
        yield self._plot_solution(data, range(count_rows(data)))
        if count_rows(data) > MAX_CURVE_POINTS:
            steady_start = min(self._scenario.count_transient_rounds(count_rows(data)), count_rows(data) - 1)
            yield self._plot_solution(data, _select_detail_rounds(data.columns["error"], steady_start))

    def _plot_solution(self, data: PlotData, rounds: range) -> CaptionedFigure:
        window, panel_count = slice(rounds.start, rounds.stop), len(self._entry_labels)
        start_time = find_start_time(data.columns["t"]) if self._scenario.stream else 0.0
        times = data.columns["t"][window] - start_time + self._problem.period
        has_time = np.isfinite(times)  # an unusable sample of a stream has none
        exact_rows = np.array(self._exact_rows).reshape(-1, 2 + panel_count)
        exact_rows = exact_rows[slice(*np.searchsorted(exact_rows[:, 0], [rounds.start, rounds.stop]))]
        time_label = "t − t₀" if start_time else "t"
        grid_columns = 1 if panel_count <= 3 else 2
        figure = Figure(figsize=(FIGURE_WIDTH, FIGURE_HEIGHT if panel_count <= 4 else 3.9))
        for index, (column, label) in enumerate(self._entry_labels.items()):
            axes = figure.add_subplot(math.ceil(panel_count / grid_columns), grid_columns, index + 1)
            entries = data.columns[column][window][has_time]
            plot_curve(axes, times[has_time], entries, color=SKY, linewidth=2.2, label="computed")
            if len(exact_rows):
                exact_times, exact_entries = exact_rows[:, 1] - start_time, exact_rows[:, 2 + index]
                plot_envelope(
                    axes, exact_times, exact_entries, "true", color=INK, linewidth=0.7, linestyle="--"
                )
            is_bottom_panel = index + grid_columns >= panel_count
            axes.set(ylabel=label, xlabel=time_label if is_bottom_panel else "")
            axes.locator_params(nbins=4)
            axes.tick_params(labelbottom=is_bottom_panel)
        figure.align_ylabels()
        add_legend(figure)

        method = "a direct solve" if self._problem.is_linear else "the nearby solution, by Newton's method,"
        reference = "the scenario's truth" if self._problem.has_truth else f"{method} of each sample"
        caption = f"The certified X against {reference}." if len(exact_rows) else "The certified X."
        if panel_count < self._entry_count:
            caption += (
                f" {panel_count} of its {self._entry_count:,} entries are plotted, evenly spaced; "
                "rounds.csv contains all of them."
            )
        if len(rounds) == count_rows(data):
            caption += describe_downsampling(len(rounds))
            return CaptionedFigure("solution", "Solution and truth", caption, figure)
        caption += f" Every round from {rounds[0]} to {rounds[-1]}, around the maximum steady-state error."
        return CaptionedFigure("solution-detail", "Solution and truth, detail", caption, figure)


def _select_detail_rounds(errors: Array, steady_start: int) -> range:
    """Return the rounds around the maximum steady-state error."""
    peak_round = steady_start + int(np.nan_to_num(errors[steady_start:]).argmax())
    first_round = min(max(0, peak_round - DETAIL_ROUND_COUNT // 2), len(errors) - DETAIL_ROUND_COUNT)
    return range(first_round, first_round + DETAIL_ROUND_COUNT)
