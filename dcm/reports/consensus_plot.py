"""The plot of the cost of consensus: view changes and gas."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from dcm.messages.serialization import Array
from dcm.plotting.axes import describe_downsampling, format_round_axis, plot_curve
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.style import FIGURE_WIDTH
from dcm.reports.run_history import RunHistory

CONSENSUS_FIGURE = "agreement"


def plot_consensus_cost(history: RunHistory, transaction_gas: Mapping[int, int]) -> CaptionedFigure:
    """`transaction_gas` maps the last round of each transaction to its gas. It is empty without a ledger."""
    figure = Figure(figsize=(FIGURE_WIDTH, 3.9 if transaction_gas else 2.4))
    panels = figure.subplots(2 if transaction_gas else 1, sharex=True, squeeze=False)[:, 0]
    caption = _plot_view_changes(panels[0], np.array(history.views, float))
    if transaction_gas:
        caption += _plot_gas(panels[1], transaction_gas, history.round_count)
    caption += describe_downsampling(history.round_count)
    format_round_axis(panels[-1], history.round_count)
    figure.align_ylabels()
    title = "View changes and gas" if transaction_gas else "View changes"
    return CaptionedFigure(CONSENSUS_FIGURE, title, caption, figure, panels[0])


def _plot_view_changes(axes: Axes, views: Array) -> str:
    """Plot the cumulative view changes, and return their caption."""
    plot_curve(
        axes, np.arange(len(views), dtype=float), views.cumsum(), drawstyle="steps-post", clip_on=False
    )
    axes.set(ylabel="cumulative view changes", ylim=(0, max(1, 1.05 * views.sum())))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if not views.any():
        return "No round needed a view change."
    return (
        f"{np.count_nonzero(views):,} of {len(views):,} rounds needed a view change; "
        f"the highest view was {views.max():.0f}, first in round {views.argmax()}."
    )


def _plot_gas(axes: Axes, transaction_gas: Mapping[int, int], round_count: int) -> str:
    """Plot the gas of at most `round_count` rounds, and return its caption."""
    batch_sizes = np.diff(list(transaction_gas), prepend=-1)
    round_gas = np.repeat(np.array(list(transaction_gas.values())) / batch_sizes, batch_sizes)[:round_count]
    plot_curve(axes, np.arange(len(round_gas), dtype=float), round_gas, drawstyle="steps-mid")
    axes.set(ylabel="gas per round", ylim=(0, 1.1 * round_gas.max()))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return (
        f" Recording {len(round_gas):,} rounds used {round_gas.sum():,.0f} gas. Rounds are "
        "submitted in batches, and a transaction's gas is divided equally among its rounds."
    )
