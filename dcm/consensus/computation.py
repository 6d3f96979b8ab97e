"""The interface between consensus and the numerics. Each scenario kind implements it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import Array


class ValidationStage(IntEnum):
    """Who validates. Rounding differs between machines, so each stage has a wider tolerance than the last."""

    SCREEN = 0  # the group's own aggregator
    BUILD = 1  # an aggregator that builds a record
    VOTE = 2  # an aggregator that votes on a leader's record
    AUDIT = 3
    # A report that fails at ACCUSE is a proof against its signer. Each later check of it is less tolerant.
    VOTE_ON_PROOF = 4
    BUILD_ON_PROOF = 5
    ACCUSE = 6


class GroupResults(NamedTuple):
    """A group's signed results, sorted by sender, and its aggregator's encoded findings about them."""

    group: int
    results: Sequence[SignedMessage]
    findings: bytes


class ComputationResult(NamedTuple):
    """`encoded_body` and `annex` are the two parts of `content.encode()`."""

    content: RecordBody
    encoded_body: bytes
    annex: bytes
    silenced: Sequence[str]
    next_computation: ComputationState


class ComputationState(Protocol):
    """The state of the computation at the start of one round. It is immutable, so nodes may share it."""

    @property
    def max_result_size(self) -> int:
        """The size limit of a result's payload, in bytes."""

    @property
    def max_findings_size(self) -> int:
        """The size limit of a group's findings, in bytes."""

    @property
    def is_finished(self) -> bool:
        """Whether no round remains. The record that leads to such a state is the final record."""


class StreamComputation(ComputationState, Protocol):
    """The state of a stream, whose round can be computed only with its sample."""

    @property
    def solution(self) -> Array:
        """The last record's solution, or the initial one. The record that ends the stream repeats it."""

    def bind_sample(self, data: bytes, /) -> Computation:
        """Return this round's computation. It must accept any `data`: an unusable sample gives no step."""


class Computation(ComputationState, Protocol):
    """A state with all the input of its round."""

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        """Screen a group's results, as its own aggregator."""

    def verify_findings(self, group_results: GroupResults, stage: ValidationStage, /) -> None:
        """Raise ProtocolViolation unless the findings follow from the results."""

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        """Complete the round. The encoded result must be identical on every machine."""
