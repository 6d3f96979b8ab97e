"""Verifies the rounds of the evidence on several cores.

The calling process derives each round's state without verifying signatures or findings, which is some twenty
times faster. At the start of each segment of rounds it forks a child, which inherits that state and verifies
the segment. No round is yielded before its child has passed. After any failure, the remaining rounds are
verified in the calling process, so that a finding never depends on the number of processes.
"""

import gc
import io
import os
import signal
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.round import Round
from dcm.errors import ProtocolViolation
from dcm.parallel import ignore_fork_warning
from dcm.runs.replay import replay_rounds

SEGMENT_BYTES = 2**19
MIN_SEGMENT_ROUNDS = 4
"""With `SEGMENT_BYTES`, it keeps a fork's cost to a few percent of the segment's."""
MAX_SEGMENT_BYTES = 2**24
CHILD_ROUND_TIMEOUT = 20.0
"""In seconds. A child has no other thread, so a plug-in that waits for a thread pool never returns in it."""
_PASSED_EXIT_CODE = 87
"""Not 0, with which a plug-in or a native library might end the child."""


@dataclass
class _Segment:
    first_round: Round
    """It has cached nothing from the unverified derivation."""
    frames: list[bytes]
    process_id: int | None = None
    rounds: list[CertifiedRound] = field(default_factory=list)
    """Empty unless all were derived."""


class ParallelReplay:
    """Iterates like `replay_rounds(frames, first_round, is_trusted=False)`."""

    def __init__(self, frames: Iterable[bytes], first_round: Round, process_count: int) -> None:
        self._frames = iter(frames)
        self._read_error: ProtocolViolation | None = None
        self._next_round = first_round
        self._segments = deque[_Segment]()
        # One more than the cores, so that none idles while this process derives the next segment.
        self._max_segment_count = process_count + 1 if process_count > 1 else 0

    def __iter__(self) -> Iterator[CertifiedRound]:
        self.start_segments()
        while self._segments and self._wait_for_child(self._segments[0]):
            rounds = self._segments.popleft().rounds
            self.start_segments()
            yield from rounds
        self.close()
        first_round = self._segments[0].first_round if self._segments else self._next_round
        yield from replay_rounds(self._iterate_remaining_frames(), first_round, is_trusted=False)

    def close(self) -> None:
        for segment in self._segments:
            if segment.process_id:
                with suppress(ProcessLookupError):
                    os.kill(segment.process_id, signal.SIGKILL)
                self._wait_for_child(segment)

    def start_segments(self) -> None:
        """Call it before iterating, to overlap the first segments with other work."""
        while len(self._segments) < self._max_segment_count and (frames := self._read_segment()):
            segment = _Segment(self._next_round.copy_without_cache(), frames)
            self._segments.append(segment)
            # Unverified evidence may raise anything, and so may the fork. The sequential replay reports it.
            with suppress(Exception):
                if self._next_round.number or sum(map(len, frames)) >= SEGMENT_BYTES:  # else not worth a fork
                    segment.process_id = _fork_verifier(segment)
                    segment.rounds = list(replay_rounds(frames, self._next_round, is_trusted=True))
            if segment.rounds:
                self._next_round = segment.rounds[-1].result.next_round
            else:
                self._max_segment_count = 0

    def _read_segment(self) -> list[bytes]:
        frames, size = list[bytes](), 0
        try:
            for frame in self._frames:
                frames.append(frame)
                size += len(frame)
                if size >= (SEGMENT_BYTES if len(frames) >= MIN_SEGMENT_ROUNDS else MAX_SEGMENT_BYTES):
                    break
        except ProtocolViolation as error:
            self._read_error = error  # the earlier rounds are audited first
        return frames

    def _iterate_remaining_frames(self) -> Iterator[bytes]:
        for segment in self._segments:
            yield from segment.frames
        if self._read_error:
            raise self._read_error
        yield from self._frames

    @staticmethod
    def _wait_for_child(segment: _Segment) -> bool:
        """Return whether the segment was both derived and verified."""
        if segment.process_id is None:
            return False
        try:
            exit_code = os.waitstatus_to_exitcode(os.waitpid(segment.process_id, 0)[1])
        except ChildProcessError:  # the host program ignores SIGCHLD
            exit_code = None
        segment.process_id = None
        return exit_code == _PASSED_EXIT_CODE and bool(segment.rounds)


def _fork_verifier(segment: _Segment) -> int:
    parent_id = os.getpid()
    with ignore_fork_warning():
        if process_id := os.fork():
            return process_id
    try:
        gc.disable()  # a collection would copy every inherited page
        # A progress bar's thread may have held the streams' locks. A plug-in also prints in the parent.
        sys.stdout = sys.stderr = io.StringIO()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # a Python handler cannot end a native deadlock
        signal.setitimer(signal.ITIMER_REAL, CHILD_ROUND_TIMEOUT)
        for _ in replay_rounds(segment.frames, segment.first_round, is_trusted=False):
            if os.getppid() != parent_id:
                os._exit(1)
            signal.setitimer(signal.ITIMER_REAL, CHILD_ROUND_TIMEOUT)
        os._exit(_PASSED_EXIT_CODE)
    finally:
        os._exit(1)
