"""The rules that a stream adds to a round: which samples a report may carry, and what follows from them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dcm.consensus.computation import Computation, ComputationResult, StreamComputation
from dcm.consensus.quorum import Committee
from dcm.consensus.report import GroupReport
from dcm.consensus.stream import END_MARKER, StreamEnding, hash_sample
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody


class EndedStream(NamedTuple):
    """The ComputationState after the record that ends a stream."""

    ending: StreamEnding
    max_result_size: int
    max_findings_size: int
    is_finished: bool = True


def select_ending(payloads: Collection[bytes]) -> StreamEnding | None:
    """`payloads` are those of the distinct SAMPLE messages in the reports of a record."""
    if not payloads:
        return StreamEnding.TIMEOUT
    if len(payloads) > 1:
        return StreamEnding.EQUIVOCATION
    return StreamEnding.COMPLETE if END_MARKER in payloads else None


class StreamRound:
    def __init__(self, committee: Committee, state: StreamComputation, round_number: int) -> None:
        assert committee.stream
        self._terms = committee.stream
        self._committee = committee
        self._state = state
        self._round_number = round_number
        self._computations: dict[bytes, Computation] = {}

    def verify_sample(
        self, signer: str, report: GroupReport, results: Sequence[SignedMessage]
    ) -> SignedMessage | None:
        """Return a report's sample. Raises ProtocolViolation unless each of `results` is bound to it."""
        sample, problem = None, None
        if report.sample:
            sample = self._terms.verify_sample(self._committee.codec, report.sample, self._round_number)
        elif self._terms.timeout is None:
            problem = "no sample, and the stream has no timeout"
        if sample and sample.payload != END_MARKER:
            digest = hash_sample(sample.payload)
            if not all(result.payload.startswith(digest) for result in results):
                problem = "a result for another sample"
        elif results or report.findings:
            problem = "results or findings, but no sample"
        if problem:
            raise ProtocolViolation("sample", f"the report of {signer} has {problem}", signer)
        return sample

    def bind_sample(self, data: bytes) -> Computation:
        if data not in self._computations:
            if len(self._computations) > len(self._committee.names):  # the source equivocates
                self._computations.clear()
            self._computations[data] = self._state.bind_sample(data)
        return self._computations[data]

    def end_stream(self, ending: StreamEnding) -> ComputationResult:
        """The final record repeats the last solution. No group has a weight, and no worker is marked."""
        state, group_count = self._state, len(self._committee.names)
        weights, scores = np.zeros(group_count), np.full(group_count, np.nan)
        content = RecordBody(state.solution, weights, scores, (), extra_data=ending.encode())
        final_state = EndedStream(ending, state.max_result_size, state.max_findings_size)
        return ComputationResult(content, *content.encode(), (), final_state)
