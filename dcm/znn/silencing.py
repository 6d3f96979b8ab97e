"""A worker is silenced once more than half of its recent judged results were marked, or at a total."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dcm.consensus.computation import GroupResults
from dcm.znn.screening_report import ACCEPTED, DROPPED, MARKED, ScreeningReport

WINDOW_SIZE = 20
"""The number of most recent judged results that count. A missing, late or dropped result is not judged."""
MIN_JUDGED_COUNT = 10
"""The minimum number of judged results for silencing a worker."""


class MarkHistory(NamedTuple):
    judged_count: int = 0
    mark_bits: int = 0
    """One bit per judged result in the window. The least significant bit is the newest."""
    mark_count: int = 0
    """The number of marks in the whole run."""

    def add_result(self, is_marked: bool) -> MarkHistory:
        """Return the history with one more judged result."""
        return MarkHistory(
            min(self.judged_count + 1, WINDOW_SIZE),
            (self.mark_bits << 1 | is_marked) % (1 << WINDOW_SIZE),
            self.mark_count + is_marked,
        )

    @property
    def is_window_unmarked(self) -> bool:
        """Whether another unmarked result leaves the history unchanged."""
        return self.judged_count == WINDOW_SIZE and not self.mark_bits

    def is_over_threshold(self, max_marks: int | None) -> bool:
        if max_marks is not None and self.mark_count >= max_marks:
            return True
        return self.judged_count >= MIN_JUDGED_COUNT and 2 * self.mark_bits.bit_count() > self.judged_count


def update_mark_histories(
    previous_histories: Mapping[str, MarkHistory],
    groups: Sequence[GroupResults],
    reports: Sequence[ScreeningReport],
    max_marks: int | None,
) -> tuple[dict[str, MarkHistory], list[str], list[str]]:
    """Return the next histories, and the workers that this round marks and silences."""
    histories = dict(previous_histories)
    marked, silenced = [], []
    for group_results, report in zip(groups, reports, strict=True):
        for result, decision in zip(group_results.results, report.decisions, strict=True):
            name, history = result.sender, histories.get(result.sender)
            if decision == DROPPED or (decision == ACCEPTED and history and history.is_window_unmarked):
                continue
            histories[name] = (history or MarkHistory()).add_result(decision == MARKED)
            if decision == MARKED:
                marked.append(name)
            if histories[name].is_over_threshold(max_marks):
                silenced.append(name)
    return histories, marked, silenced


def describe_silencing_rule(max_marks: int | None) -> str:
    return (
        f"more than half of its last {WINDOW_SIZE} judged results were marked "
        f"(with at least {MIN_JUDGED_COUNT} judged)"
    ) + ("" if max_marks is None else f", or {max_marks} in all")
