"""What running, auditing and inspecting a run need of its kind. Each kind supplies one Workload."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.computation import ComputationState, GroupResults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.consensus.round import RoundResult
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Node
from dcm.messages.serialization import Array
from dcm.storage.formatting import CsvValue

UNLIMITED_ROUND_COUNT = 2**62 - 1
"""The round count of a stream without `rounds`, and the total in its progress."""


class EarlyTermination(NamedTuple):
    """Why a run had its final record before the scenario's last round."""

    reason: str
    is_input_error: bool


class RunSize(NamedTuple):
    """Estimates, in bytes."""

    round_evidence: int
    """The evidence of one round."""
    table: int
    """All of rounds.csv."""
    arrays: int
    """The kind's own arrays in memory, at their peak."""
    repeated_evidence: int = 0
    """The part of `round_evidence` that compression saves on disk: the equal results of honest workers."""


class RunMetrics(Protocol):
    """The numbers that a run reports. The run and its audit each pass the same rounds to one."""

    @property
    def columns(self) -> Sequence[str]:
        """The header of rounds.csv."""

    def add_round(self, round_result: RoundResult, /) -> Iterable[Sequence[CsvValue]]:
        """Add the next certified round, and return the rows of rounds.csv that it produces."""

    def compute_final_rows(
        self, thread_count: int, progress: Callable[[int, int], None] | None = None, /
    ) -> Iterable[Sequence[CsvValue]]:
        """The rows that follow those of the final record. Long work reports `progress(done, total)`."""

    def get_tolerance(self, name: str, /) -> float:
        """The absolute difference that another machine's rounding can cause in a column or summary field."""

    def get_early_termination(self, final_computation: ComputationState, /) -> EarlyTermination | None: ...

    def get_summary_fields(self) -> Mapping[str, Any]:
        """An instance of the kind's `Scenario.summary_type`. An audit compares every field that it gets."""

    def get_node_columns(self, node_name: str, /) -> Mapping[str, CsvValue]:
        """This kind's columns of nodes.csv, including `attacked`."""

    def get_arrays(self) -> Mapping[str, Array]: ...

    def describe_unchecked(self) -> Sequence[str]:
        """A sentence for each thing that an audit of this kind does not check."""


class StreamInput(Protocol):
    """The input of a scenario with `[stream]`. Its computation is a StreamComputation."""

    @property
    def max_sample_size(self) -> int:
        """The size limit of an encoded sample, in bytes."""

    @property
    def timeout(self) -> float | None:
        """The seconds without a sample after which the run stops."""

    def read_samples(self, input: Any, /) -> Iterator[bytes]:
        """Open a path, a binary file or rows at once, and encode each usable row when it is requested."""


class Workload(Protocol):
    @property
    def round_count(self) -> int:
        """The number of rounds to certify. A stream can end earlier."""

    @property
    def capacity(self) -> Sequence[int]:
        """The number of seats in each group. Each group has one aggregator."""

    @property
    def is_open(self) -> bool:
        """Whether workers may join after deployment."""

    @property
    def workers_are_peers(self) -> bool:
        """Whether workers exchange messages, and keep their own state between rounds."""

    @property
    def founders(self) -> Sequence[tuple[str, int]]:
        """The name and group of each worker that is admitted at deployment."""

    @property
    def silencing_rule(self) -> str:
        """A sentence on when marks silence a worker."""

    def estimate_size(self) -> RunSize: ...

    def get_joining_groups(self, round_number: int, /) -> Sequence[int]:
        """The group of each worker that registers at the start of this round."""

    def create_computation(self) -> ComputationState:
        """The state before round 0. Raises InputError if that round can't be computed."""

    def create_worker(
        self, name: str, group: int, committee: Committee, keys: Mapping[str, PublicKey], /
    ) -> Node:
        """`keys` are the public keys of the workers admitted so far."""

    def prefetch_samples(self, round_number: int, lookahead_fraction: float, /) -> None:
        """Prefetch the sample block that starts `lookahead_fraction` of a block after `round_number`."""

    def get_attacks(self, node_name: str, /) -> Sequence[ScheduledAttack]:
        """The attacks that the scenario assigns to an aggregator."""

    def create_metrics(self, is_audit: bool) -> RunMetrics:
        """An audit needs `get_tolerance` and not `get_arrays`; a run needs the reverse."""

    def describe_results(self, group_results: GroupResults, /) -> Sequence[tuple[str, str]]:
        """For each result of a group, the aggregator's decision on it and its content, as text."""

    def explain_mark(
        self, previous_record: tuple[Record, bytes] | None, group: int, result: SignedMessage, /
    ) -> str:
        """Why `result` was marked, given the record and annex of the previous round."""


def get_stream_input(workload: Workload) -> StreamInput | None:
    """Return the attribute `stream`, which only the kinds that support streams have."""
    return getattr(workload, "stream", None)
