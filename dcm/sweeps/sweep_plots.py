"""Plots one metric of a sweep across its points."""

import math
import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dcm.messages.serialization import Array
from dcm.plotting.axes import add_legend, create_figure, format_log_axis
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_PLOTTED_VALUE
from dcm.plotting.style import COLOURS, LINE_STYLES, MARKERS
from dcm.plotting.text_formatting import format_label, format_text
from dcm.sweeps.plan import Label
from dcm.sweeps.statistics import CONFIDENCE_LEVEL, PointStatistics

MAX_PLOTTED_ROWS = 40
MAX_CURVE_POINTS = 100


def plot_metric(
    metric: str, figure_number: int, axes: Sequence[str], points: Sequence[PointStatistics]
) -> CaptionedFigure:
    """Plot curves along a numeric axis if the other axes give few enough; otherwise one row per point."""
    caption = f"The mean over the seeds, with its {CONFIDENCE_LEVEL:.0%} confidence interval if they differ."
    plotted = [point for point in points if abs(point.figures[metric].mean) <= MAX_PLOTTED_VALUE]
    if omitted_count := len(points) - len(plotted):
        caption += f" {omitted_count:,} of {len(points):,} settings gave no value that can be plotted."
    if (x_axis := _find_numeric_axis(points, axes)) is not None:
        figure, panel = create_figure()
        _plot_curves(panel, metric, axes, x_axis, plotted)
    else:
        if len(plotted) > MAX_PLOTTED_ROWS:
            half_count = MAX_PLOTTED_ROWS // 2
            caption += (
                f" Truncated: the {half_count} lowest and highest of {len(plotted):,} settings, sorted."
            )
            plotted.sort(key=lambda point: point.figures[metric].mean)
            plotted = plotted[:half_count] + plotted[-half_count:]
        figure, panel = create_figure(max(2.2, 0.9 + 0.19 * len(plotted)))
        _plot_rows(panel, metric, axes, plotted)
    file_suffix = metric if re.fullmatch(r"[a-z][a-z0-9_.]{0,60}", metric) else figure_number
    return CaptionedFigure(f"sweep-{file_suffix}", format_text(metric, 100), caption, figure)


def _find_numeric_axis(points: Sequence[PointStatistics], axes: Sequence[str]) -> str | None:
    for axis in reversed(axes):
        labels = {point.labels[axis] for point in points}
        has_few_curves = len(points) <= len(labels) * len(COLOURS)
        if 2 < len(labels) <= MAX_CURVE_POINTS and has_few_curves and all(map(_is_plottable_number, labels)):
            return axis
    return None


def _is_plottable_number(label: Label) -> bool:
    try:
        return abs(float(label)) <= MAX_PLOTTED_VALUE
    except ValueError:
        return False


def _get_means_and_half_widths(points: Sequence[PointStatistics], metric: str) -> tuple[Array, Array]:
    means = np.array([point.figures[metric].mean for point in points])
    half_widths = np.array([point.figures[metric].half_width for point in points])
    return means, np.nan_to_num(half_widths).clip(0, MAX_PLOTTED_VALUE)


def _needs_log_scale(values: Array, min_ratio: float) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() >= min_ratio * values.min())


def _plot_curves(
    panel: Axes, metric: str, axes: Sequence[str], x_axis: str, points: Sequence[PointStatistics]
) -> None:
    other_axes = [axis for axis in axes if axis != x_axis]
    curves: dict[tuple[str, ...], list[PointStatistics]] = {}
    for point in points:
        curves.setdefault(tuple(str(point.labels[axis]) for axis in other_axes), []).append(point)
    legend_entries = []
    for (labels, curve_points), colour, line_style, marker in zip(
        curves.items(), COLOURS, LINE_STYLES, MARKERS, strict=False
    ):
        curve_points.sort(key=lambda point: float(point.labels[x_axis]))
        x_values = [float(point.labels[x_axis]) for point in curve_points]
        means, half_widths = _get_means_and_half_widths(curve_points, metric)
        panel.errorbar(
            x_values, means, half_widths, linestyle="none", color=colour, capsize=2, elinewidth=0.8
        )
        (line,) = panel.plot(
            x_values, means, color=colour, linestyle=line_style, marker=marker, ms=4.5, mfc="none"
        )
        legend_entries.append((line, format_label(", ".join(labels), 34)))
    panel.margins(x=0.04)
    all_x_values = np.array([float(point.labels[x_axis]) for point in points])
    if _needs_log_scale(all_x_values, 50):
        panel.set_xscale("log")
        format_log_axis(panel.xaxis)
    elif all(map(float.is_integer, all_x_values)):
        panel.locator_params("x", integer=True)
    if _needs_log_scale(_get_means_and_half_widths(points, metric)[0], 20):
        panel.set_yscale("log")
        format_log_axis(panel.yaxis)
    panel.set(xlabel=format_label(x_axis, 60), ylabel=format_label(metric, 36))
    if other_axes and legend_entries:
        column_count = max(1, math.floor(66 / (8 + max(len(text) for _, text in legend_entries))))
        add_legend(panel.figure, legend_entries, column_count, title=format_label(", ".join(other_axes), 60))


def _plot_rows(panel: Axes, metric: str, axes: Sequence[str], points: Sequence[PointStatistics]) -> None:
    means, half_widths = _get_means_and_half_widths(points, metric)
    panel.errorbar(means, range(len(points)), xerr=half_widths, fmt="o", ms=4, capsize=2, elinewidth=0.8)
    max_label_length = max(8, 36 // max(len(axes), 1))
    row_names = [
        ", ".join(format_label(str(label), max_label_length) for label in point.labels.values())
        or "all seeds"
        for point in points
    ]
    panel.set_yticks(range(len(points)), [format_label(name, 40) for name in row_names])
    panel.set(xlabel=format_label(metric, 36), ylim=(max(len(points), 1) - 0.5, -0.5))
    panel.figure.suptitle(format_label(", ".join(axes), 70), x=0.01, ha="left", size=8)
    panel.margins(x=0.06)
    panel.locator_params("x", nbins=5)
    if _needs_log_scale(means, 20):
        panel.set_xscale("log")
        format_log_axis(panel.xaxis)
