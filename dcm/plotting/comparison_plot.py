"""The errors of several runs in one figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dcm.plotting.axes import add_legend, find_start_time, plot_curve, use_log_scale
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_CURVE_POINTS
from dcm.plotting.style import COLOURS, FIGURE_HEIGHT, FIGURE_WIDTH, LINE_STYLES
from dcm.plotting.text_formatting import format_label

COMPARISON_FIGURE = "comparison"
MAX_LABEL_LENGTH = 60

_ERROR_LABELS = {
    "honest_msd_db": "honest MSD (dB)",
    "honest_emse_db": "honest EMSE (dB)",
    "error": "error",
    "decrement": "Newton decrement",
}
"""A run is plotted by the first of these columns that it has."""

type Columns = Mapping[str, NDArray[Any]]


def plot_error_comparison(columns_by_label: Mapping[str, Columns]) -> CaptionedFigure:
    """Runs share a panel if they have the same axes. Time is preferred, because periods may differ."""
    labels_by_axes: dict[tuple[str, str], list[str]] = {}
    for label, columns in columns_by_label.items():
        error_column = next(column for column in _ERROR_LABELS if column in columns)
        labels_by_axes.setdefault(("t" if "t" in columns else "round", error_column), []).append(label)
    styles: dict[str, dict[str, Any]] = {
        label: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": LINE_STYLES[(index + index // len(COLOURS)) % len(LINE_STYLES)],
        }
        for index, label in enumerate(columns_by_label)
    }
    legend_labels = [format_label(label, MAX_LABEL_LENGTH) for label in styles]
    legend_column_count = max(1, min(4, 80 // (8 + max(map(len, legend_labels)))))
    legend_height = 0.17 * ((len(styles) - 1) // legend_column_count)
    figure = Figure(figsize=(FIGURE_WIDTH, FIGURE_HEIGHT + 2.2 * (len(labels_by_axes) - 1) + legend_height))
    legend_handles = {}
    panels = figure.subplots(len(labels_by_axes), squeeze=False)[:, 0]
    for axes, ((x_column, error_column), labels) in zip(panels, labels_by_axes.items(), strict=True):
        start_times = {label: find_start_time(columns_by_label[label][x_column]) for label in labels}
        for label in labels:
            columns = columns_by_label[label]
            x = columns[x_column] - start_times[label]
            has_x = np.isfinite(x)  # an unusable sample of a stream has no time
            plot_curve(axes, x[has_x], columns[error_column][has_x], **styles[label])
            legend_handles[label] = axes.lines[-1]
        axes.locator_params("x", integer=x_column == "round")
        if not error_column.endswith("_db"):
            use_log_scale(axes)
        axes.set(
            xlabel="t − t₀" if any(start_times.values()) else x_column, ylabel=_ERROR_LABELS[error_column]
        )
    entries = [(legend_handles[label], text) for label, text in zip(styles, legend_labels, strict=True)]
    add_legend(figure, entries, legend_column_count)
    caption = "The error of each run, as its own scenario defines it."
    if any(len(columns["round"]) > MAX_CURVE_POINTS for columns in columns_by_label.values()):
        caption += f" A curve of over {MAX_CURVE_POINTS:,} rounds is downsampled to its minima and maxima."
    return CaptionedFigure(COMPARISON_FIGURE, "Errors", caption, figure)
