"""The per-round values that a report collects while the audit derives them."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.faults import ProvenFault
from dcm.consensus.quorum import Committee
from dcm.consensus.round import RoundResult
from dcm.messages.envelope import decode_unverified
from dcm.messages.serialization import Array
from dcm.runs.run_statistics import RunStatistics
from dcm.runs.stored_run import StoredRun
from dcm.scenarios.kinds import create_plot_provider
from dcm.storage.formatting import CsvValue
from dcm.workload.plots import PlotProvider, StickFigure, StickFigureProvider
from dcm.workload.protocols import EarlyTermination

_ROSTER_COLUMNS = ("node", "role", "group", "attacked", "admitted")
"""The columns of nodes.csv that do not depend on a node's results."""


class NodeStatus(IntEnum):
    """A node's status in one record. A heatmap cell shows the highest status among those it covers."""

    NOT_ADMITTED = 0
    RECORDED = 1
    MISSING = 2
    REPLACED = 3
    SILENCED = 4
    MARKED = 5


class RunHistory:
    """Implements AuditObserver and PlotData. `run` stays None if the run directory cannot be opened."""

    solutions = None

    def __init__(self) -> None:
        self.run: StoredRun | None = None
        self.views = array("I")
        """The view of each round's certificate."""
        self.signer_masks = array("Q")
        """For each round, a bit per committee index that is set if that aggregator signed the certificate."""
        self.finding_round: int | None = None
        """The round that the audit's finding names. No data of that round or a later one are exposed."""
        self.summary: Mapping[str, Any] = {}
        """Set once the audit has passed."""
        self._statuses: dict[str, NodeStatus] = {}
        self._status_changes = array("I")
        self._node_ids: dict[str, int] = {}
        """In order of appearance. An index into `nodes` changes when an aggregator gets a successor."""

    def on_start(self, run: StoredRun, statistics: RunStatistics) -> None:
        self.plot_provider: PlotProvider = create_plot_provider(run.scenario)
        self._statistics, self._round = statistics, run.first_round
        header = statistics.metrics.columns
        self.column_groups = self.plot_provider.select_columns(header)
        selected = {"round", *(column for group in self.column_groups for column in group.columns)}
        self._column_buffers = {
            column: (index, array("d")) for index, column in enumerate(header) if column in selected
        }
        self.run = run

    def observe_rows(self, rows: Iterable[Sequence[CsvValue]]) -> Iterator[Sequence[CsvValue]]:
        for row in rows:
            yield row  # The audit resumes this generator only if the row matches rounds.csv.
            for index, buffer in self._column_buffers.values():
                buffer.append(np.nan if (value := row[index]) is None else float(value))

    def on_round_verified(self, certified_round: CertifiedRound) -> None:
        result, certificate = certified_round.result, certified_round.decision.certificate
        committee = self._round.committee
        self.views.append(certificate.vote.view)
        self.signer_masks.append(sum(1 << committee.get_index(name) for name, _ in certificate.signatures))
        self.plot_provider.add_round(result)
        self._record_status_changes(result)
        self._round = result.next_round

    def _record_status_changes(self, result: RoundResult) -> None:
        committee, roster = self._round.committee, self._round.roster
        recorded_names = [committee.get_name(group.group) for group in result.groups]
        if committee.stream:  # `groups` lacks a report without a sample
            recorded_names = [decode_unverified(report).sender for report in result.proposal.reports]
        recorded_names += [message.sender for group in result.groups for message in group.results]
        statuses = dict.fromkeys((*committee.names, *roster.members), NodeStatus.MISSING)
        if result.ending:  # It requests no result. The inspector lists no node with this status.
            statuses |= dict.fromkeys(roster.members, NodeStatus.NOT_ADMITTED)
        statuses |= dict.fromkeys(recorded_names, NodeStatus.RECORDED)
        statuses |= dict.fromkeys(result.content.marked, NodeStatus.MARKED)
        statuses |= dict.fromkeys(roster.silenced, NodeStatus.SILENCED)
        statuses |= dict.fromkeys(committee.retirement_rounds, NodeStatus.REPLACED)
        if statuses == self._statuses:
            return
        for name, status in statuses.items():
            if status != self._statuses.get(name):
                node_id = self._node_ids.setdefault(name, len(self._node_ids))
                self._status_changes.extend((result.record.round, node_id, status))
        self._statuses = statuses

    def truncate(self, finding_round: int) -> None:
        """Discard the rounds from `finding_round` on. Call this before reading any property.

        The audit can derive rounds beyond its finding. For example, it compares the rows of a diffusion run
        only after the last certified round.
        """
        self.finding_round = finding_round
        del self.views[finding_round:], self.signer_masks[finding_round:]
        del self._status_changes[3 * bisect_left(self._status_changes[::3], finding_round) :]
        row_count = bisect_left(self._column_buffers["round"][1], finding_round)
        for _, buffer in self._column_buffers.values():
            del buffer[row_count:]

    def get_early_termination(self) -> EarlyTermination | None:
        return self._statistics.get_early_termination()

    @property
    def round_count(self) -> int:
        return len(self.views)

    @property
    def work_round_count(self) -> int:
        """`round_count` without the record that ends a stream, for which workers compute nothing."""
        return min(self.round_count, self._round.number - bool(self._round.ending))

    @property
    def derived_round_count(self) -> int:
        """The number of rounds that passed the audit, including those that no certificate covers."""
        round_numbers = self.columns["round"]
        return max(self.round_count, int(round_numbers[-1]) + 1 if len(round_numbers) else 0)

    @property
    def aggregator_count(self) -> int:
        """The number of aggregators in `nodes`, including the replaced ones."""
        return sum(node["role"] == "aggregator" for node in self.nodes)

    @property
    def committees(self) -> list[Committee]:
        """The founding committee, and one for each replacement."""
        return [epoch for epoch in self._round.committee.epochs if epoch.first_round <= self.round_count]

    @property
    def faults(self) -> list[ProvenFault]:
        return [fault for fault in self._round.faults if fault.recorded_round < self.round_count]

    @cached_property
    def status_changes(self) -> NDArray[np.int64]:
        """One triple per row: round number, index into `nodes`, and the node's new NodeStatus."""
        indices = {node["node"]: index for index, node in enumerate(self._node_rows)}
        changes = np.array(self._status_changes, np.int64).reshape(-1, 3)
        changes[:, 1] = np.array([indices.get(name, -1) for name in self._node_ids], np.int64)[changes[:, 1]]
        return changes

    @property
    def is_summarised(self) -> bool:
        return self.run is not None and self.run.summary.get("rounds") == self.round_count

    @cached_property
    def columns(self) -> Mapping[str, Array]:
        return {column: np.array(buffer) for column, (_, buffer) in self._column_buffers.items()}

    @cached_property
    def nodes(self) -> Sequence[Mapping[str, CsvValue]]:
        """The derived rows of nodes.csv, which exist even if the run was killed before it wrote that file."""
        if self.finding_round is None:
            return self._node_rows
        # The statistics may include the finding's round and later ones.
        return [
            {
                **{column: row[column] for column in _ROSTER_COLUMNS},
                "marks": int((self.get_node_statuses(index) == NodeStatus.MARKED).sum()),
                "silenced": None if self._is_discarded(row["silenced"]) else row["silenced"],
            }
            for index, row in enumerate(self._node_rows)
        ]

    @cached_property
    def _node_rows(self) -> Sequence[Mapping[str, CsvValue]]:
        rows = self._statistics.get_node_rows()
        return [row for row in rows if self.finding_round is None or not self._is_discarded(row["admitted"])]

    def _is_discarded(self, round_number: CsvValue) -> bool:
        return isinstance(round_number, int) and round_number >= self.round_count

    @cached_property
    def rejections(self) -> NDArray[np.int64]:
        triples = np.array(self.plot_provider.rejections, np.int64).reshape(-1, 3)
        return triples[triples[:, 0] < self.round_count]

    @cached_property
    def stick_figure(self) -> StickFigure | None:
        provider = self.plot_provider
        return provider.create_stick_figure(self) if isinstance(provider, StickFigureProvider) else None

    def get_node_statuses(self, node_index: int) -> NDArray[np.uint8]:
        """Return the NodeStatus of `nodes[node_index]` in every round."""
        start, stop = np.searchsorted(self._changes_by_node[1], [node_index, node_index + 1])
        round_numbers, _, statuses = self._changes_by_node[:, start:stop]
        run_lengths = np.diff(round_numbers, prepend=0, append=self.round_count)
        return np.repeat(np.append(NodeStatus.NOT_ADMITTED, statuses).astype(np.uint8), run_lengths)

    @cached_property
    def _changes_by_node(self) -> NDArray[np.int64]:
        """`status_changes` as three rows, sorted by node index."""
        changes = self.status_changes
        return np.ascontiguousarray(changes[np.argsort(changes[:, 1], kind="stable")].T)
