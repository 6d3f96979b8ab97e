"""The samples that a stream's problem can read, and the interface of such a problem."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

from dcm.tables import Table
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.extrapolation import STREAM_HISTORY_LENGTH, Intervals
from dcm.znn.problems.problem import Problem
from dcm.znn.problems.streamed.sample_layout import SampleLayout
from dcm.znn.problems.streamed.sample_times import measure_interval


class SampleWindow(NamedTuple):
    """Usable samples, indexed from 0 in their order. An unusable sample has a round but no index."""

    get_payload: Callable[[int], bytes]
    indices: range
    """The consecutive samples from which derivatives are taken. `get_payload` may know earlier ones."""
    anchor: bytes
    """What the form retains of samples that have left the window."""

    def list_intervals(self, index: int, period: float, max_count: int = STREAM_HISTORY_LENGTH) -> Intervals:
        """Return the intervals before sample `index`."""
        first_index = max(index - max_count, self.indices.start)
        times = [SampleLayout.unpack_time(self.get_payload(i)) for i in range(index, first_index - 1, -1)]
        return tuple([measure_interval(t, previous_t, period) for t, previous_t in pairwise(times)])


class SampleAssessment(NamedTuple):
    fault: str | None
    anchor: bytes = b""


class SolutionLog(Protocol):
    """By sample index, the X that the sample was the first to test, and its error."""

    def __len__(self) -> int: ...

    def get_round_number(self, index: int, /) -> int:
        """Return the round that published that X."""

    def replay_solutions(self, assessment: Assessment, /) -> None:
        """Pass every X after the initial one to `assessment`."""


class StreamProblem(Problem):
    """As constructed it has no samples, and only its constants are valid. `bind_window` supplies them."""

    layout: SampleLayout
    column_names: Sequence[str]
    """The usual names of a sample's entries in CSV, in the order of `layout`."""
    assessment_columns: Sequence[str] = ()

    @abstractmethod
    def select_columns(self, header: Table) -> Sequence[str]:
        """Return the header's names for `column_names`, or raise InputError."""

    @abstractmethod
    def assess_sample(self, payload: bytes, anchor: bytes) -> SampleAssessment:
        """Return why a sample that passes `layout` is unusable, or else the anchor that follows it.

        The first anchor is empty. The result must be identical on every machine.
        """

    @abstractmethod
    def bind_window(self, window: SampleWindow) -> Self:
        """Return a copy that reads `window`. It must not refer to the samples of `self`."""

    def continue_from(self, previous: Self) -> None:
        """Prepare `is_solution_below`, given the problem of the previous sample. Workers do not need it."""

    def has_singular_crossing(self, index: int) -> bool:
        """Return whether the problem must have been singular between sample `index` and the one before."""
        return False

    @abstractmethod
    def create_log_assessment(self, log: SolutionLog) -> Assessment:
        """Return an Assessment in constant memory. The window is that of `log`, and grows with it."""
