"""The rows and summary fields that follow from the certified rounds. A run writes them; an audit compares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.round import Round
from dcm.consensus.stream import StreamEnding
from dcm.storage.formatting import CsvValue
from dcm.workload.protocols import EarlyTermination, RunMetrics
from dcm.workload.summary import ConsensusFields


class RunStatistics:
    def __init__(self, metrics: RunMetrics, first_round: Round) -> None:
        self.metrics = metrics
        self.next_round = first_round
        self._view_change_count = 0
        self._mark_counts: Counter[str] = Counter()
        self._admission_rounds: dict[str, int] = {}

    @property
    def is_final(self) -> bool:
        """Whether the final record has been added."""
        return self.next_round.computation.is_finished

    def get_early_termination(self) -> EarlyTermination | None:
        if (ending := self.next_round.ending) and ending is not StreamEnding.COMPLETE:
            reason = f"{ending.describe()} in round {self.next_round.number - 1}"
            return EarlyTermination(reason, is_input_error=False)
        return self.metrics.get_early_termination(self.next_round.computation) if self.is_final else None

    def add_round(self, certified_round: CertifiedRound) -> Iterable[Sequence[CsvValue]]:
        """Add the next round, and return its rows of rounds.csv."""
        decision, result = certified_round
        self.next_round = result.next_round
        self._view_change_count += decision.certificate.vote.view
        self._mark_counts.update(result.content.marked)
        self._admission_rounds.update((member.name, result.record.round) for member in result.admitted)
        for group, *_ in result.record.replaced:
            self._admission_rounds[self.next_round.committee.get_name(group)] = result.record.round
        return () if result.ending else self.metrics.add_round(result)

    def get_summary_fields(self) -> dict[str, Any]:
        roster, committee = self.next_round.roster, self.next_round.committee
        faulty_aggregators = {fault.aggregator for fault in self.next_round.faults}
        consensus_fields = ConsensusFields(
            rounds=self.next_round.number,
            head=self.next_round.previous_digest.hex(),
            view_changes=self._view_change_count,
            silenced=[name for name in roster.members if name in roster.silenced],
            faulty_aggregators=[name for name in committee.served_groups if name in faulty_aggregators],
        )
        if committee.stream:
            consensus_fields["source"] = committee.stream.source_key.data.hex()
        if ending := self.next_round.ending:
            consensus_fields["stream_ending"] = ending.name.lower()
        if committee.previous:
            consensus_fields["replaced_aggregators"] = list(committee.retirement_rounds)
            consensus_fields["successors"] = self.get_successors()
        return {**consensus_fields, **self.metrics.get_summary_fields()}

    def get_successors(self) -> dict[str, str]:
        """The address of each aggregator that a record has appointed, by name."""
        committee = self.next_round.committee
        return {name: f"0x{committee.served_keys[name].data.hex()}" for name in committee.details}

    def get_node_rows(self) -> list[dict[str, CsvValue]]:
        """The rows of nodes.csv."""
        roster = self.next_round.roster
        nodes = [
            (name, "aggregator", group) for name, group in self.next_round.committee.served_groups.items()
        ]
        nodes += [(name, "worker", member.group) for name, member in roster.members.items()]
        return [
            {
                "node": name,
                "role": role,
                "group": group,
                "attacked": None,  # fixes the column's position; the kind supplies the value
                "marks": self._mark_counts[name],
                "admitted": self._admission_rounds.get(name),
                "silenced": roster.silenced.get(name),
                **self.metrics.get_node_columns(name),
            }
            for name, role, group in nodes
        ]
