"""The progress of a command on standard error, with an estimate from the measured rate."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dcm.cli.interrupts import call_on_interrupt
from dcm.cli.terminal import print_error

FIRST_LINE_DELAY = 5.0
MAX_LINE_INTERVAL = 60.0
"""Without a terminal, the interval between two lines doubles from FIRST_LINE_DELAY to this many seconds."""

_UNKNOWN_TOTAL = 2**60
"""A stream without `rounds` reports a total above this."""


class _Sample(NamedTuple):
    completed: int
    total: int
    time: float


class ProgressEstimator:
    """A new phase, with a rate of its own, begins when the total changes or the completed count decreases."""

    def __init__(self, label: str, get_time: Callable[[], float] = time.monotonic) -> None:
        self._label = label
        self._get_time = get_time
        self._start_time = get_time()
        self._samples: tuple[_Sample, _Sample] | None = None
        """The first and the latest sample of the phase. One attribute, because another thread reads it."""

    def record_progress(self, completed: int, total: int) -> None:
        sample = _Sample(completed, total, self._get_time())
        first, latest = self._samples or (sample, sample)
        is_new_phase = total != latest.total or completed < latest.completed
        self._samples = (sample if is_new_phase else first), sample

    def get_fraction(self) -> float:
        latest = self._samples and self._samples[1]
        return latest.completed / latest.total if latest and latest.total else 0.0

    def describe_progress(self) -> str:
        text = f"{self._label}: {_format_duration(self._get_time() - self._start_time)} elapsed"
        if self._samples is None:
            return text
        first, latest = self._samples
        if latest.total >= _UNKNOWN_TOTAL:
            return f"{text}, {latest.completed:,} done"
        text += f", {latest.completed:,} of {latest.total:,}"
        if first.completed < latest.completed < latest.total:
            seconds_per_unit = (latest.time - first.time) / (latest.completed - first.completed)
            text += f", about {_format_duration((latest.total - latest.completed) * seconds_per_unit)} left"
        return text


@contextmanager
def show_progress(
    label: str, *, is_terminal_only: bool = False
) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a progress callback. It drives a bar on a terminal, and an occasional line elsewhere."""
    is_terminal = sys.stderr.isatty()
    if is_terminal_only and not is_terminal:
        yield None
        return
    estimator = ProgressEstimator(label)
    with _show_bar(estimator) if is_terminal else _print_lines(estimator):
        yield estimator.record_progress


@contextmanager
def _show_bar(estimator: ProgressEstimator) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def render_bar() -> Table:
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(1, estimator.get_fraction(), 20), Text(estimator.describe_progress()))
        return grid

    live = Live(
        console=Console(file=sys.stderr),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        get_renderable=render_bar,
    )
    with call_on_interrupt(live.stop), live:  # `stop` shows the cursor again
        yield


@contextmanager
def _print_lines(estimator: ProgressEstimator) -> Iterator[None]:
    stop_event = threading.Event()

    def print_until_stopped() -> None:
        interval = FIRST_LINE_DELAY
        while not stop_event.wait(interval):
            print_error(estimator.describe_progress())
            interval = min(2 * interval, MAX_LINE_INTERVAL)

    thread = threading.Thread(target=print_until_stopped, name="dcm-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
