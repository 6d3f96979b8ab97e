"""The audit of a whole run: it verifies every signature, and derives every record and number again."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, BinaryIO, Protocol

from dcm.auditing.audit_result import Audit, list_assumptions
from dcm.auditing.ledger_check import LedgerCheck
from dcm.auditing.parallel_replay import ParallelReplay
from dcm.auditing.site_audit import SiteAudit
from dcm.auditing.summary_check import check_summary
from dcm.auditing.table_check import TableCheck
from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.node_names import name_successor
from dcm.runs.fork_detection import ForkDetector
from dcm.runs.format_1 import omit_later_fields
from dcm.runs.recorder import ProgressCallback
from dcm.runs.run_statistics import RunStatistics
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import COMPLETE, STOPPED, UNFINISHED, check_seal, get_identity_fields
from dcm.storage.format_1 import get_csv_formatter
from dcm.storage.formatting import CsvValue
from dcm.storage.frame_log import FrameReader
from dcm.storage.run_directory import (
    EVIDENCE_FILE,
    LEDGER_DIRECTORY,
    NODES_FILE,
    ROUNDS_FILE,
    AuditFinding,
    attribute_violations,
)
from dcm.workload.protocols import UNLIMITED_ROUND_COUNT
from dcm.workload.summary import Trait, select_keys


class AuditObserver(Protocol):
    """Receives what an audit derives, during its single pass."""

    def on_start(self, run: StoredRun, statistics: RunStatistics, /) -> None: ...

    def observe_rows(self, rows: Iterable[Sequence[CsvValue]], /) -> Iterable[Sequence[CsvValue]]:
        """Yield these rows of rounds.csv. Each has been verified once the next is requested."""

    def on_round_verified(self, certified_round: CertifiedRound, /) -> None: ...


def audit_all_rounds(
    run: StoredRun,
    result: Audit,
    observer: AuditObserver | None,
    site_audit: SiteAudit,
    core_count: int,
    progress: ProgressCallback | None,
) -> None:
    with (
        run.open_evidence() as evidence,
        closing(ParallelReplay(evidence.read_frames(), run.first_round, core_count)) as replay,
    ):
        if not run.is_unfinished:  # otherwise the evidence must be read last
            replay.start_segments()
        run.replay_ledger(progress)
        _Auditor(run, result, observer, site_audit).check_run(evidence, replay, core_count, progress)


class _Auditor:
    def __init__(
        self, run: StoredRun, result: Audit, observer: AuditObserver | None, site_audit: SiteAudit
    ) -> None:
        self._run = run
        self._result = result
        self._observer = observer
        self._site_audit = site_audit
        self._statistics = RunStatistics(run.workload.create_metrics(is_audit=True), run.first_round)
        self._identity = get_identity_fields(run.genesis_config, run.scenario)
        self._is_finished = not run.is_unfinished
        # A run in progress writes the evidence first, so whatever follows from it is read before it.
        self._has_nodes_file = self._is_finished or run.directory.has_file(NODES_FILE)
        self._ledger_check = run.ledger and LedgerCheck(
            run.ledger, run.summary, run.genesis_config.ledger == "rpc"
        )
        self._ledger_digests = self._ledger_check.digests if self._ledger_check else []
        if observer:
            observer.on_start(run, self._statistics)

    def check_run(
        self,
        evidence: FrameReader,
        replay: ParallelReplay,
        core_count: int,
        progress: ProgressCallback | None,
    ) -> None:
        run, result = self._run, self._result
        result.aggregators, result.head = self._identity["aggregators"], run.first_round.previous_digest.hex()
        rounding_differences = [self._check_rounds(evidence, replay, core_count, progress)]
        self._check_ledger()
        rounding_differences += [self._check_nodes(), self._check_summary()]
        try:
            check_seal(run.directory, run.summary, run.genesis_config, self._statistics.next_round.committee)
        except AuditFinding as finding:
            # If the change is within the tolerance, report the changed value instead of the broken seal.
            changes = (change for change in rounding_differences if change and change.file == finding.file)
            raise next(changes, finding) from None
        result.successors = self._statistics.get_successors()
        result.complete = run.summary["status"] == COMPLETE
        result.warnings = run.scenario.get_result_warnings(run.summary)
        self._add_notes()

    def _check_rounds(
        self,
        evidence: FrameReader,
        replay: ParallelReplay,
        core_count: int,
        progress: ProgressCallback | None,
    ) -> AuditFinding | None:
        run, result, statistics = self._run, self._result, self._statistics
        metrics, fork_detector = statistics.metrics, ForkDetector(self._ledger_digests)
        with run.directory.open_file(ROUNDS_FILE) as file:
            table = self._create_table_check(ROUNDS_FILE, file, metrics.columns, not self._is_finished)
            for certified_round in replay:
                round_number = certified_round.result.record.round
                digest = certified_round.decision.certificate.vote.digest
                with attribute_violations(LEDGER_DIRECTORY, round_number):
                    fork_detector.add_record(round_number, digest, "the evidence")
                self._site_audit.check_round(certified_round.result)
                table.check_rows(self._observe_rows(statistics.add_round(certified_round)))
                if self._observer:
                    self._observer.on_round_verified(certified_round)
                result.rounds, result.head = round_number + 1, digest.hex()
                if progress:
                    progress(result.rounds, run.workload.round_count)

            # Live aggregators submit rounds before any run directory has them.
            may_lag_ledger = run.genesis_config.ledger == "rpc" and not self._is_finished
            if len(self._ledger_digests) > result.rounds and not may_lag_ledger:
                detail = "the ledger has this round, and the evidence does not"
                raise AuditFinding(EVIDENCE_FILE, "missing", detail, result.rounds)
            if evidence.is_truncated and (self._is_finished or statistics.is_final):
                raise AuditFinding(EVIDENCE_FILE, "format", "it ends in a partial entry", result.rounds)
            # An interrupted run may never have computed the final rows, which can take hours.
            if statistics.is_final and (self._has_nodes_file or table.has_unread_bytes):
                final_rows = metrics.compute_final_rows(core_count, progress)
                table.check_rows(self._observe_rows(final_rows))
            table.check_end()
        if table.partial_line_number:
            result.notes.append(
                f"Line {table.partial_line_number} of {ROUNDS_FILE} is incomplete: discard it."
            )
        return table.rounding_difference

    def _create_table_check(
        self, file_name: str, file: BinaryIO, columns: Sequence[str], may_be_truncated: bool
    ) -> TableCheck:
        format_value = get_csv_formatter(self._run.genesis_config.format)
        get_tolerance = self._statistics.metrics.get_tolerance
        return TableCheck(file_name, file, columns, get_tolerance, format_value, may_be_truncated)

    def _observe_rows(self, rows: Iterable[Sequence[CsvValue]]) -> Iterable[Sequence[CsvValue]]:
        return self._observer.observe_rows(rows) if self._observer else rows

    def _check_ledger(self) -> None:
        if not ((ledger := self._run.ledger) and self._ledger_check):
            return
        roster = self._statistics.next_round.roster
        self._result.rounds_on_ledger = round_count = min(len(self._ledger_digests), self._result.rounds)
        if self._is_finished and round_count < self._result.rounds:
            self._ledger_check.check_node_has_caught_up()
            detail = "the evidence has this round, and the ledger does not"
            raise AuditFinding(LEDGER_DIRECTORY, "missing", detail, round_count)
        if self._is_finished and ledger.is_truncated:
            raise AuditFinding(LEDGER_DIRECTORY, "format", "it ends in a partial block")
        silenced_by_records, silenced_by_contract = (
            {name: round_number for name, round_number in silenced.items() if round_number < round_count}
            for silenced in (roster.silenced, self._ledger_check.get_silenced_workers())
        )
        if silenced_by_contract != silenced_by_records:
            detail = "the contract has silenced other workers than the records do"
            raise AuditFinding(LEDGER_DIRECTORY, "silence", detail)

        # Not a finding: a single aggregator can cause this, and anyone could have registered.
        registered_keys = {registration.public_key for registration in ledger.client.get_registrations()}
        if unregistered := [name for name, key in roster.keys.items() if key.data not in registered_keys]:
            self._result.notes.append(
                f"Admitted without a registration on the chain: {', '.join(unregistered)}."
            )

    def _check_nodes(self) -> AuditFinding | None:
        if not self._has_nodes_file:
            return None
        rows = self._statistics.get_node_rows()
        with self._run.directory.open_file(NODES_FILE) as file:
            table = self._create_table_check(NODES_FILE, file, list(rows[0]), may_be_truncated=False)
            table.check_rows(list(row.values()) for row in rows)
            table.check_end()
        return table.rounding_difference

    def _check_summary(self) -> AuditFinding | None:
        run, statistics = self._run, self._statistics
        expected: dict[str, Any] = {**self._identity, "status": UNFINISHED}
        if self._is_finished:
            is_complete = statistics.is_final and not statistics.get_early_termination()
            expected["status"] = COMPLETE if is_complete else STOPPED
            expected |= statistics.get_summary_fields()
            gas = None if run.genesis_config.ledger == "none" else run.summary.get("gas")
            if self._ledger_check:
                gas, unchecked_gas = self._ledger_check.derive_gas()
                self._result.not_checked += filter(None, [unchecked_gas])
            if gas is not None:
                expected["gas"] = gas
        expected = omit_later_fields(expected, run.genesis_config.format)
        sealed_only_keys = select_keys(run.scenario.summary_type, Trait.SEALED_ONLY)
        return check_summary(run.summary, expected, sealed_only_keys, statistics.metrics.get_tolerance)

    def _add_notes(self) -> None:
        run, statistics = self._run, self._statistics
        notes, not_checked = self._result.notes, self._result.not_checked
        notes += [
            f"{name} was replaced by {name_successor(name)} in round {round_number}."
            for name, round_number in statistics.next_round.committee.retirement_rounds.items()
        ]
        notes += [f"Proof verified: {fault.describe()}." for fault in statistics.next_round.faults]
        notes += self._site_audit.describe_checked()
        not_checked += self._site_audit.describe_unchecked()
        self._result.unchecked_sites = self._site_audit.list_unchecked_sites()
        if self._ledger_check:
            notes += self._ledger_check.describe_equivocations(statistics.next_round)
        if termination := statistics.get_early_termination():
            notes.append(f"The run had to end early: {termination.reason}")
        elif not statistics.is_final:
            is_open_ended = run.workload.round_count == UNLIMITED_ROUND_COUNT
            total = "" if is_open_ended else f" of {run.workload.round_count}"
            certified = f"{self._result.rounds}{total} rounds are certified"
            notes.append(f"There is no final record: {certified}.")
        if not self._is_finished:
            notes.append("The run was interrupted, or is still in progress.")
            not_checked.append("That no later rounds were removed.")
        elif not statistics.is_final:
            not_checked.append(f"The reason given for stopping: {run.summary.get('reason')!s:.1000}")
        if run.genesis_config.ledger == "none":
            not_checked.append('A chain: the run had ledger = "none".')
        elif not run.ledger:
            not_checked.append(
                "The chain and the gas, which are not in the directory: pass a URL with --rpc."
            )
        not_checked += [*list_assumptions(run), *statistics.metrics.describe_unchecked()]
