"""Axes operations that all plots share: downsampled curves, round and log axes, and legends."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from dcm.messages.serialization import Array
from dcm.plotting.limits import MAX_CURVE_POINTS, MAX_PLOTTED_VALUE
from dcm.plotting.style import FIGURE_HEIGHT, FIGURE_WIDTH, LINE_WIDTH
from dcm.plotting.text_formatting import format_label

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def create_figure(height: float = FIGURE_HEIGHT) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(FIGURE_WIDTH, height))
    return figure, figure.add_subplot()


def create_term_figure(terms: Sequence[str]) -> tuple[Figure, Axes]:
    """Return a figure with a labelled row for each term: term i is at y = i, from the top."""
    figure, axes = create_figure(max(2.4, 1.3 + 0.2 * len(terms)))
    axes.set_yticks(range(len(terms)), [format_label(term) for term in terms])
    axes.set_ylim(len(terms) - 0.5, -0.5)
    return figure, axes


def select_extreme_indices(values: Array) -> NDArray[np.int64]:
    """Return at most MAX_CURVE_POINTS + 2 indices: both ends, and the minimum and maximum of each bin."""
    if len(values) <= MAX_CURVE_POINTS:
        return np.arange(len(values))
    bin_size = _compute_bin_size(len(values))
    bins = np.pad(values, (0, -len(values) % bin_size), mode="edge").reshape(-1, bin_size)
    bin_starts, is_nan = np.arange(len(bins)) * bin_size, np.isnan(bins)
    minimum_indices = bin_starts + np.where(is_nan, np.inf, bins).argmin(axis=1)
    maximum_indices = bin_starts + np.where(is_nan, -np.inf, bins).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], minimum_indices, maximum_indices]))


def _compute_bin_size(point_count: int) -> int:
    return math.ceil(2 * point_count / MAX_CURVE_POINTS)


def describe_downsampling(round_count: int) -> str:
    """Return the sentence to append to the caption of curves with `round_count` points, or ""."""
    if round_count <= MAX_CURVE_POINTS:
        return ""
    return (
        f" Downsampled to the minimum and maximum of every {_compute_bin_size(round_count):,} rounds, "
        "which preserves spikes."
    )


def plot_curve(axes: Axes, x: Array, y: Array, **style: Any) -> None:
    indices = select_extreme_indices(y)
    if len(y) == 1:
        style["marker"] = "o"
    elif len(y) > MAX_CURVE_POINTS:  # Dashes could hide a spike, and make an envelope look like noise.
        style |= {"linestyle": "-", "linewidth": 0.6 * style.get("linewidth", LINE_WIDTH)}
    axes.plot(x[indices], y[indices].clip(-MAX_PLOTTED_VALUE, MAX_PLOTTED_VALUE), **style)


def plot_envelope(axes: Axes, x: Array, y: Array, label: str, **style: Any) -> None:
    """Plot a curve or, if it needs downsampling, only its envelope, so that curves below it stay visible."""
    if len(y) <= MAX_CURVE_POINTS:
        plot_curve(axes, x, y, label=label, **style)
        return
    bin_starts = np.arange(0, len(y), _compute_bin_size(len(y)))
    minima, maxima = np.fmin.reduceat(y, bin_starts), np.fmax.reduceat(y, bin_starts)
    plot_curve(axes, x[bin_starts], minima, label=f"{label}, minimum and maximum", **style)
    plot_curve(axes, x[bin_starts], maxima, **style)


def find_start_time(times: Array) -> float:
    """Return the first finite time, or 0. Times since 1970 are too large for an axis."""
    return float(next(iter(times[np.isfinite(times)]), 0.0))


def format_round_axis(axes: Axes, round_count: int) -> None:
    axes.set(xlabel="round", xlim=(-0.5, round_count - 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))


def use_log_scale(axes: Axes) -> bool:
    """Give the y axis a log scale, unless no curve has a positive value. Return whether it has one."""
    if not any((np.asarray(line.get_ydata()) > 0).any() for line in axes.lines):
        return False
    axes.set_yscale("log")
    format_log_axis(axes.yaxis)
    return True


def format_log_axis(axis: Axis) -> None:
    """Label a log axis without mathtext, which is disabled so that user text is never parsed."""
    lower_limit, upper_limit = axis.get_view_interval()
    if upper_limit < 3 * lower_limit:
        axis.set_major_locator(MaxNLocator(5))
    elif upper_limit < 30 * lower_limit:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _format_scientific(value)))
    axis.set_minor_locator(NullLocator())  # Minor ticks would take half of the rendering time.


def _format_scientific(value: float) -> str:
    mantissa, exponent = f"{value:.3e}".split("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):g}×"
    return f"{factor}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"


def add_legend(
    figure: Figure | SubFigure,
    entries: Sequence[tuple[Artist, str]] = (),
    columns: int = 4,
    title: str | None = None,
) -> None:
    """Add a legend below the axes, where it covers no data. `entries` defaults to those of the first axes."""
    handles, labels = zip(*entries, strict=True) if entries else figure.axes[0].get_legend_handles_labels()
    if handles:
        figure.legend(
            handles, labels, loc="outside lower center", ncols=min(columns, len(handles)), title=title
        )
