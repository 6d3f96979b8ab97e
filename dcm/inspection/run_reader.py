"""The tables that follow from a run's records alone, wherever they are stored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from dcm.consensus.node_names import name_successor
from dcm.consensus.quorum import Committee
from dcm.consensus.stream import find_ending
from dcm.errors import InputError, describe_unknown_name
from dcm.messages.complex_parts import name_parts
from dcm.messages.record_body import RecordBody
from dcm.plotting.text_formatting import format_count
from dcm.runs.chain_committee import read_equivocators
from dcm.runs.ledger import DeploymentParameters, LedgerClient, RoundEvent
from dcm.storage.formatting import format_matrix

MAX_RANGES = 12

type LabelledValues = list[tuple[str, str]]


class TextTable(NamedTuple):
    """Rows of text. Without a header, each row is a label and its value."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()


class WorkerHistory(NamedTuple):
    """What the records contain about one worker."""

    name: str
    group: int
    admission_round: int | None
    """None for a founder."""
    marked_rounds: Sequence[int]
    silencing_round: int | None
    omitted_rounds: Sequence[int]
    """The rounds whose marks the source does not hold."""


class RunTotals(NamedTuple):
    last_round: tuple[RoundEvent, RecordBody] | None
    worker_count: int
    mark_counts: Counter[str]
    silencing_rounds: Mapping[str, int]
    """In the order of the rounds."""
    faulty_aggregators: Sequence[str]
    omitted_rounds: Sequence[int] = ()
    """The rounds whose marks the source does not hold."""


def format_ranges(round_numbers: Iterable[int]) -> str:
    """Format ascending numbers as ranges, such as "3, 100-110". Beyond MAX_RANGES, elide the middle ones."""
    ranges = []
    for _, pairs in groupby(enumerate(round_numbers), lambda pair: pair[1] - pair[0]):
        first, *following = (number for _, number in pairs)
        ranges.append(f"{first}-{following[-1]}" if following else str(first))
    if len(ranges) > MAX_RANGES:
        ranges[MAX_RANGES // 2 : -MAX_RANGES // 2] = ["..."]
    return ", ".join(ranges)


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


class RunReader(ABC):
    """Describes a run, a round or a node from the records that a subclass supplies.

    `committee` is the one that follows the last record.
    """

    def __init__(
        self,
        parameters: DeploymentParameters,
        committee: Committee,
        founder_groups: Mapping[str, int],
        client: LedgerClient | None,
    ) -> None:
        self._committee = committee
        self._scheme = parameters.scheme.decode(errors="replace")
        self._founder_groups = founder_groups
        self._client = client

    @abstractmethod
    def _iterate_rounds(self, first_round: int = 0) -> Iterator[tuple[RoundEvent, RecordBody]]: ...

    def _iterate_worker_rounds(self, name: str) -> Iterator[tuple[RoundEvent, RecordBody]]:
        """It may omit the rounds that do not name the worker."""
        return self._iterate_rounds()

    def _count_totals(self) -> RunTotals:
        last_round, worker_count, silencing_rounds = None, len(self._founder_groups), dict[str, int]()
        mark_counts, omitted_rounds = Counter[str](), []
        for last_round in self._iterate_rounds():
            event, body = last_round
            worker_count += len(event.admitted)
            mark_counts.update(body.marked)
            if body.has_omitted_lists:
                omitted_rounds.append(event.round)
            silencing_rounds |= dict.fromkeys(event.silenced, event.round)
        if self._client:
            silencing_rounds = self._client.get_silenced_workers()
        faulty_aggregators = list(self._describe_faults())
        return RunTotals(
            last_round, worker_count, mark_counts, silencing_rounds, faulty_aggregators, omitted_rounds
        )

    def describe_run(self) -> list[TextTable]:
        last_round, worker_count, mark_counts, silencing_rounds, faulty_aggregators, omitted_rounds = (
            self._count_totals()
        )
        last_event = last_round[0] if last_round else None
        finality = "the last one final" if last_event and last_event.final else "without a final record"
        silenced_rows = [
            ("silenced", f"in round {round_number}: {_format_names(names)}")
            for round_number, names in groupby(silencing_rounds, silencing_rounds.__getitem__)
        ]
        rows = [
            ("rounds", f"{last_event.round + 1 if last_event else 0}, {finality}"),
            *(_describe_ending(*last_round) if last_round else ()),
            ("head", last_event.digest.hex() if last_event else "none"),
            ("contract", self._describe_contract()),
            *((name, f"0x{key.data.hex()}") for name, key in self._committee.served_keys.items()),
            *(
                ("replaced", f"{name}, {self._describe_retirement(name)}")
                for name in self._committee.retirement_rounds
            ),
            ("faulty aggregators", _format_names(faulty_aggregators)),
            ("workers", f"{worker_count}, signing with {self._scheme}"),
            *(silenced_rows or [("silenced", "none")]),
        ]
        if marked_workers := [
            f"{name} ({format_count(mark_count, 'mark')})"
            for name, mark_count in mark_counts.most_common()
            if name not in silencing_rounds
        ]:
            rows.append(("marked but not silenced", _format_names(marked_workers)))
        return [TextTable([*rows, *_describe_omitted_marks(omitted_rounds)])]

    def _describe_contract(self) -> str:
        return f"0x{self._client.address.hex()}" if self._client else "not read"

    def describe_round(self, round_number: int, node_name: str | None) -> list[TextTable]:
        """`node_name` filters the results, which only a reader with access to the evidence lists."""
        if round_number < 0 or not (stored_round := next(self._iterate_rounds(round_number), None)):
            round_count = sum(1 for _ in self._iterate_rounds())
            raise InputError(
                f"there is no round {round_number}: the run has {round_count} rounds, numbered from 0"
            )
        event, body = stored_round
        record_rows = [
            ("round", f"{round_number}, final" if event.final else str(round_number)),
            ("digest", event.digest.hex()),
            *_describe_ending(event, body),
            *(
                (name, format_matrix(part) if part.size else self._describe_empty_solution(body))
                for name, part in name_parts("solution", body.get_solution()).items()
            ),
            ("marked", "in the evidence only" if body.has_omitted_lists else _format_names(body.marked)),
            ("admitted", _format_names(admission.worker for admission in event.admitted)),
            ("silenced", _format_names(event.silenced)),
        ]
        record_rows += [
            ("replaced", f"{name}, by {name_successor(name)}")
            for name, retirement_round in self._committee.retirement_rounds.items()
            if retirement_round == round_number
        ]
        tables = [TextTable(record_rows)]
        groups = self._committee.find_epoch(round_number).groups
        names_by_group = sorted(groups, key=groups.__getitem__)
        if group_rows := [
            (name, f"{score:.6g}" if score >= 0 else "none", f"{weight:.6g}")
            for name, score, weight in zip(names_by_group, body.scores, body.weights, strict=False)
        ]:
            tables.append(TextTable(group_rows, ("aggregator", "score", "weight")))
        return tables

    @staticmethod
    def _describe_empty_solution(body: RecordBody) -> str:
        return "in the evidence only" if body.solution.shape == (0, 0) else "none"

    def describe_node(self, name: str) -> list[TextTable]:
        if name in self._committee.served_groups:
            return [TextTable(self._describe_aggregator(name))]
        return [TextTable(self._describe_worker(self._read_worker_history(name)))]

    def _describe_aggregator(self, name: str) -> LabelledValues:
        committee = self._committee
        rows = [
            ("aggregator", f"{name}, of group {committee.served_groups[name]}"),
            ("address", f"0x{committee.served_keys[name].data.hex()}"),
        ]
        rows += [
            ("appointed", f"in round {round_number}, to replace {retired}")
            for retired, round_number in committee.retirement_rounds.items()
            if name_successor(retired) == name
        ]
        if name in committee.retirement_rounds:
            rows.append(("replaced", self._describe_retirement(name)))
        return [
            *rows,
            *(("faulty", sentence) for sentence in self._describe_faults().get(name, ["not proven"])),
        ]

    def _describe_retirement(self, name: str) -> str:
        return f"in round {self._committee.retirement_rounds[name]}, by {name_successor(name)}"

    def _describe_faults(self) -> dict[str, list[str]]:
        """Return a sentence for each proof, by aggregator."""
        equivocators = read_equivocators(self._client, self._committee) if self._client else {}
        return {
            name: [f"the contract has verified two conflicting votes of round {round_number}"]
            for name, round_number in equivocators.items()
        }

    def _describe_worker(self, worker: WorkerHistory) -> LabelledValues:
        marked_rounds = worker.marked_rounds
        silenced = "no" if worker.silencing_round is None else f"in round {worker.silencing_round}"
        if (
            self._client
            and (round_number := self._client.get_silenced_workers().get(worker.name)) is not None
        ):
            silenced = f"in round {round_number}, according to the contract"
        return [
            ("worker", f"{worker.name}, of group {worker.group}"),
            (
                "admitted",
                "at genesis, as a founder"
                if worker.admission_round is None
                else f"in round {worker.admission_round}",
            ),
            (
                "marked",
                f"{len(marked_rounds)} times: rounds {format_ranges(marked_rounds)}"
                if marked_rounds
                else ("in no counted round" if worker.omitted_rounds else "never"),
            ),
            *_describe_omitted_marks(worker.omitted_rounds),
            ("silenced", silenced),
        ]

    def _read_worker_history(self, name: str) -> WorkerHistory:
        worker_groups = dict(self._founder_groups)
        admission_round, marked_rounds, silencing_round, omitted_rounds = None, [], None, []
        for event, body in self._iterate_worker_rounds(name):
            for admission in event.admitted:
                worker_groups[admission.worker] = admission.group
                if admission.worker == name:
                    admission_round = event.round
            if name in body.marked:
                marked_rounds.append(event.round)
            if body.has_omitted_lists:
                omitted_rounds.append(event.round)
            if name in event.silenced:
                silencing_round = event.round
        if name not in worker_groups:
            raise InputError(
                describe_unknown_name("node", name, [*self._committee.served_groups, *worker_groups])
            )
        return WorkerHistory(
            name, worker_groups[name], admission_round, marked_rounds, silencing_round, omitted_rounds
        )


def _describe_ending(event: RoundEvent, body: RecordBody) -> LabelledValues:
    ending = find_ending(event.final, body.extra_data)
    return [("end of stream", ending.describe())] if ending else []


def _describe_omitted_marks(round_numbers: Sequence[int]) -> LabelledValues:
    if not round_numbers:
        return []
    return [("marks not counted", f"those of rounds {format_ranges(round_numbers)} are in the evidence only")]
