"""The report's figures for a result's arrays. Those that need the evidence, such as `marks`, are absent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dcm.errors import InputError, describe_unknown_name
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.comparison_plot import plot_error_comparison
from dcm.plotting.display import configure_matplotlib, enable_notebook_display
from dcm.scenarios.kinds import create_plot_provider
from dcm.storage.formatting import CsvValue
from dcm.workload.scenario import Scenario


@dataclass
class ResultPlotData:
    """Implements PlotData."""

    columns: Mapping[str, NDArray[Any]]
    nodes: Sequence[Mapping[str, CsvValue]]
    summary: Mapping[str, Any]
    solutions: NDArray[Any] | None

    @property
    def round_count(self) -> int:
        return int(self.columns["signed"].sum()) if "signed" in self.columns else len(self.columns["round"])

    @property
    def rejections(self) -> NDArray[np.int64]:
        return np.empty((0, 3), np.int64)

    @property
    def is_summarised(self) -> bool:
        return "rounds" in self.summary


def create_result_figures(scenario: Scenario, data: ResultPlotData) -> Iterator[CaptionedFigure]:
    if len(data.columns["round"]):
        yield from create_plot_provider(scenario).create_figures(data)


def create_named_figure(scenario: Scenario | None, data: ResultPlotData, name: str | None) -> Figure:
    """Without `name`, return the first figure with a round axis. Only that one needs no `scenario`."""
    if not len(data.columns["round"]):
        raise InputError(f"the run {data.summary['name']!r} has no round to plot")
    with configure_matplotlib():
        if scenario is None:
            return enable_notebook_display(plot_error_comparison({data.summary["name"]: data.columns}).figure)
        known_names = []
        for figure in create_result_figures(scenario, data):
            if figure.name == name or (name is None and figure.round_axes):
                return enable_notebook_display(figure.figure)
            known_names.append(figure.name)
    raise InputError(describe_unknown_name("figure", str(name), known_names))
