"""The report figures of `kind = "federated"`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from dcm.consensus.round import RoundResult
from dcm.federated.scenario import FederatedScenario
from dcm.federated.summary import FederatedSummary, parse_summary
from dcm.federated.verdict import UNCHECKED_SUMS, has_fit
from dcm.plotting.axes import (
    add_legend,
    create_figure,
    create_term_figure,
    format_log_axis,
    format_round_axis,
)
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_PLOTTED_TERMS
from dcm.plotting.style import BLUE, GREEN, INK
from dcm.regression.batch_fit import DECREMENT_TOLERANCE
from dcm.workload.plots import ColumnGroup, PlotData

PLOTTED_DECREMENTS = 1e-20, 1e100


class FederatedPlotProvider:
    figure_names: ClassVar[Sequence[str]] = ("coefficients", "convergence")
    mark_description = (
        "A site is marked for a malformed result, or for two different results in one iteration. "
        "Marks never silence it."
    )
    rejections: Sequence[int] = ()

    def __init__(self, scenario: FederatedScenario) -> None:
        self._scenario = scenario

    def select_columns(self, header: Sequence[str]) -> Sequence[ColumnGroup]:
        return [ColumnGroup("the iteration's progress", header[1:])]

    def add_round(self, result: RoundResult) -> None:
        pass

    def get_banner_notes(self, summary: Mapping[str, Any]) -> Sequence[str]:
        return [f"{UNCHECKED_SUMS}."]

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]:
        if has_fit(summary := parse_summary(data.summary), self._scenario.data):
            yield self._plot_coefficients(summary)
        if np.isfinite(data.columns["decrement"]).any():
            yield _plot_convergence(data)

    def _plot_coefficients(self, summary: FederatedSummary) -> CaptionedFigure:
        terms = self._scenario.data.terms
        errors = np.array([summary["standard_errors"][term] for term in terms])
        intervals = np.array([summary["confidence_intervals"][term] for term in terms])
        statistics = np.array([summary["coefficients"][term] for term in terms]) / errors
        indices = np.sort(np.argsort(-abs(statistics))[:MAX_PLOTTED_TERMS])
        y_positions = np.arange(len(indices))
        figure, axes = create_term_figure([terms[index] for index in indices])
        axes.hlines(y_positions, *(intervals.T / errors)[:, indices], color=BLUE, label="95% interval")
        axes.plot(
            statistics[indices], y_positions, "o", ms=4, color=BLUE, linestyle="none", label="coefficient"
        )
        axes.axvline(0, color=INK, linewidth=0.8, linestyle="-")
        axes.margins(x=0.05)
        axes.set_xlabel("distance from 0, in standard errors")
        add_legend(figure)
        caption = "Each coefficient divided by its standard error, which assumes independent rows."
        if len(indices) < len(terms):
            caption += f" Truncated to the {len(indices)} terms that are farthest from 0."
        return CaptionedFigure("coefficients", "The pooled coefficients", caption, figure)


def _plot_convergence(data: PlotData) -> CaptionedFigure:
    is_evaluated = np.isfinite(data.columns["decrement"])
    decrements = data.columns["decrement"][is_evaluated].clip(*PLOTTED_DECREMENTS)
    figure, axes = create_figure()
    axes.plot(
        data.columns["round"][is_evaluated], decrements, marker="o", color=BLUE, label="Newton decrement"
    )
    axes.axhline(DECREMENT_TOLERANCE, color=GREEN, linestyle="--", label="converged")
    axes.set(yscale="log", ylabel="decrement")
    format_log_axis(axes.yaxis)
    format_round_axis(axes, data.round_count)
    add_legend(figure)
    caption = (
        "The squared length of the next Newton step, in standard errors. The rounds before the first point "
        "collect the commitments and the moments."
    )
    return CaptionedFigure("convergence", "Convergence", caption, figure, axes)
