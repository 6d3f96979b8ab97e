"""Reading a run directory, whose evidence adds results, votes and the reasons for marks to the records."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import override

from dcm.consensus.computation import GroupResults
from dcm.consensus.faults import read_faults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Handover, Record, hash_record, verify_certified_record
from dcm.consensus.report import GroupReport
from dcm.consensus.stream import SOURCE_NAME, find_ending
from dcm.consensus.succession import follow_handovers
from dcm.errors import InputError
from dcm.inspection.run_reader import LabelledValues, RunReader, TextTable, WorkerHistory, format_ranges
from dcm.messages.envelope import MessageKind, decode_unverified
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode
from dcm.runs.evidence import EvidenceEntry, decode_entries
from dcm.runs.fork_detection import ForkDetector
from dcm.runs.genesis_terms import get_deployment_parameters
from dcm.runs.ledger import Admission, RoundEvent
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import UNFINISHED
from dcm.storage.run_directory import EVIDENCE_FILE, LEDGER_DIRECTORY, AuditFinding, attribute_violations
from dcm.workload.streams import SampleDescriber, StreamResult


class DirectoryReader(RunReader):
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        client = run.ledger.client if run.ledger else None
        ledger_digests = client.get_record_digests() if client else []
        self._ledger_round_count = len(ledger_digests) if client else None
        self._fork_detector = ForkDetector(ledger_digests) if client else None
        parameters = get_deployment_parameters(run.genesis_config)
        super().__init__(parameters, self._read_committee(), dict(run.workload.founders), client)

    def _read_committee(self) -> Committee:
        committee, summary = self._run.first_round.committee, self._run.summary
        if summary["status"] != UNFINISHED and "successors" not in summary:
            return committee  # showing one round then reads no other
        handovers = tuple(
            Handover(entry.decision.proposal.record, entry.decision.certificate)
            for entry in self._iterate_entries()
            if self._decode_record(entry).replaced
        )
        return follow_handovers(committee, handovers)

    @override
    def _describe_faults(self) -> dict[str, list[str]]:
        sentences = super()._describe_faults()
        for entry in self._iterate_entries():
            for fault in read_faults(entry.decision):
                sentences.setdefault(fault.aggregator, []).append(fault.describe())
        return sentences

    @override
    def describe_run(self) -> list[TextTable]:
        scenario = self._run.scenario
        (table,) = super().describe_run()
        view_change_count = self._count_view_changes()
        title = f"{scenario.name} ({scenario.kind})"
        return [TextTable([("scenario", title), *table.rows, ("view changes", str(view_change_count))])]

    def _count_view_changes(self) -> int:
        return sum(entry.decision.certificate.vote.view for entry in self._iterate_entries())

    def _verify_certificate(self, round_number: int, entry: EvidenceEntry) -> None:
        record, certificate = entry.decision.proposal.record, entry.decision.certificate
        with attribute_violations(EVIDENCE_FILE, round_number):
            committee = self._committee.find_epoch(round_number)
            verify_certified_record(committee, record, certificate, MessageKind.COMMIT, round_number)

    @override
    def describe_round(self, round_number: int, node_name: str | None) -> list[TextTable]:
        record_table, *group_tables = super().describe_round(round_number, node_name)
        entry = self._read_entry(round_number)
        self._verify_certificate(round_number, entry)
        certificate = entry.decision.certificate
        reports = _decode_reports(entry)
        sample_rows = self._describe_sample(round_number, entry, reports)
        result_rows = [
            (aggregator, worker, *description)
            for aggregator, report in reports.items()
            for worker, description in self._describe_results(aggregator, report)
            if node_name in (None, aggregator, worker)
        ]
        if node_name is not None and not (result_rows or (sample_rows and node_name == SOURCE_NAME)):
            raise InputError(f"round {round_number} contains no result of node {node_name}")
        signers = ", ".join(signer for signer, _ in certificate.signatures)
        evidence_rows = [
            ("reports", ", ".join(reports)),
            ("votes", f"{signers}, in view {certificate.vote.view}"),
        ]
        return [
            TextTable([*record_table.rows, *evidence_rows]),
            *([TextTable(sample_rows)] if sample_rows else []),
            *group_tables,
            TextTable(result_rows, ("aggregator", "worker", "verdict", "sent")),
        ]

    @override
    def describe_node(self, name: str) -> list[TextTable]:
        if name != SOURCE_NAME or not (stream := self._committee.stream):
            return super().describe_node(name)
        times, unusable_rounds, ending = [], [], None
        for event, body in self._iterate_rounds():
            if ending := find_ending(event.final, body.extra_data):
                break
            if (t := StreamResult.from_body(event.round, event.digest, body).t) is None:
                unusable_rounds.append(event.round)
            else:
                times.append(t)
        time_range = f", from t = {times[0]:.14g} to {times[-1]:.14g}" if times else ""
        rows = [
            ("source", name),
            ("key", stream.source_key.data.hex()),
            ("usable samples", f"{len(times)}{time_range}"),
            ("unusable samples", f"rounds {format_ranges(unusable_rounds)}" if unusable_rounds else "none"),
            ("end of stream", ending.describe() if ending else "not signed"),
        ]
        return [TextTable(rows)]

    def _describe_sample(
        self, round_number: int, entry: EvidenceEntry, reports: Mapping[str, GroupReport]
    ) -> LabelledValues:
        """Describe the sample of a stream's round. The record that ends a stream has none."""
        workload, record = self._run.workload, self._decode_record(entry)
        body = RecordBody.decode(record.body, entry.annex)
        if not isinstance(workload, SampleDescriber) or find_ending(record.is_final, body.extra_data):
            return []
        result = StreamResult.from_body(round_number, b"", body)
        values = {"t": result.t, "previous error": result.previous_error}
        return [
            *((label, f"{value:.14g}") for label, value in values.items() if value is not None),
            *workload.describe_sample(self._read_previous_record(round_number), _find_sample(reports)),
        ]

    def _read_previous_record(self, round_number: int) -> tuple[Record, bytes] | None:
        """Return it with its annex."""
        if not round_number:
            return None
        entry = self._read_entry(round_number - 1)
        return self._decode_record(entry), entry.annex

    def _describe_results(
        self, aggregator: str, report: GroupReport
    ) -> Iterator[tuple[str, tuple[str, str]]]:
        """Yield the sender of each result in `report`, and the workload's description of that result."""
        if not (results := report.decode_results()):
            return iter(())  # the report that ends a stream has no findings
        group_results = GroupResults(
            self._committee.served_groups.get(aggregator, 0), results, report.findings
        )
        descriptions = self._run.workload.describe_results(group_results)
        return zip((result.sender for result in results), descriptions, strict=False)

    @override
    def _describe_aggregator(self, name: str) -> LabelledValues:
        round_count, vote_count, missed_rounds = 0, 0, []
        for round_number, entry in enumerate(self._iterate_entries()):
            if name not in self._committee.find_epoch(round_number).groups:
                continue
            vote_count += name in dict(entry.decision.certificate.signatures)
            if name not in _decode_reports(entry):
                missed_rounds.append(round_number)
            round_count += 1
        return [
            *super()._describe_aggregator(name),
            ("reports", f"in {round_count - len(missed_rounds)} of {round_count} records"),
            ("missing reports", f"rounds {format_ranges(missed_rounds)}" if missed_rounds else "none"),
            ("votes", f"in {vote_count} certificates, each of which holds {self._committee.quorum_size}"),
        ]

    @override
    def _describe_worker(self, worker: WorkerHistory) -> LabelledValues:
        rows = super()._describe_worker(worker)
        if worker.silencing_round is not None:
            rows.append(("silencing reason", self._explain_silencing(worker.name, worker.silencing_round)))
        if worker.marked_rounds:
            rows += [("last mark", explanation) for explanation in self._explain_last_mark(worker)]
        return rows

    def _explain_silencing(self, name: str, round_number: int) -> str:
        for report in _decode_reports(self._read_entry(round_number)).values():
            for conflicting_results in report.conflicts:
                if (result := decode_unverified(conflicting_results[0])).sender == name:
                    return f"it signed two different results for round {result.round}"
        return self._run.workload.silencing_rule

    def _explain_last_mark(self, worker: WorkerHistory) -> Iterator[str]:
        round_number, workload = worker.marked_rounds[-1], self._run.workload
        previous_record = self._read_previous_record(round_number)
        reports = _decode_reports(self._read_entry(round_number))
        for report in reports.values():
            for result in report.decode_results():
                if result.sender == worker.name:
                    reason = (
                        workload.explain_sample_mark(
                            previous_record, _find_sample(reports), worker.group, result
                        )
                        if isinstance(workload, SampleDescriber)
                        else workload.explain_mark(previous_record, worker.group, result)
                    )
                    yield f"in round {round_number}, on its own signed result: {reason}"

    @override
    def _iterate_rounds(self, first_round: int = 0) -> Iterator[tuple[RoundEvent, RecordBody]]:
        return self._decode_rounds(first_round, b"")

    @override
    def _iterate_worker_rounds(self, name: str) -> Iterator[tuple[RoundEvent, RecordBody]]:
        return self._decode_rounds(0, name.encode(errors="replace"))

    def _decode_rounds(self, first_round: int, text: bytes) -> Iterator[tuple[RoundEvent, RecordBody]]:
        """Check every record's digest, but decode only the rounds that contain `text`: that takes longer."""
        digest = b""
        for round_number, entry in enumerate(self._iterate_entries(first_round), first_round):
            encoded_record = entry.decision.proposal.record
            previous_digest, digest = digest, hash_record(encoded_record)
            if self._fork_detector:
                with attribute_violations(LEDGER_DIRECTORY, round_number):
                    self._fork_detector.add_record(round_number, digest, "the evidence")
            if previous_digest not in encoded_record:
                detail = "the record does not build on the previous record"
                raise AuditFinding(EVIDENCE_FILE, "order", detail, round_number)
            has_text = text in encoded_record or text in entry.annex
            # An altered annex could hide a mark. Decoding the body reports it.
            if not has_text and hashlib.sha256(entry.annex).digest() in encoded_record:
                continue
            with attribute_violations(EVIDENCE_FILE, round_number):
                record = self._decode_record(entry)
                body = RecordBody.decode(record.body, entry.annex)
            admitted, silenced = tuple(map(Admission._make, record.admitted)), tuple(record.silenced)
            event = RoundEvent(
                round_number, digest, record.is_final, admitted, silenced, record.evidence_digest, record.body
            )
            yield event, body

    def _decode_record(self, entry: EvidenceEntry) -> Record:
        return Record.decode(entry.decision.proposal.record, self._run.genesis_config.format)

    def _read_entry(self, round_number: int) -> EvidenceEntry:
        return next(self._iterate_entries(round_number))

    def _iterate_entries(self, first_round: int = 0) -> Iterator[EvidenceEntry]:
        """Yield the evidence from `first_round` on. With a ledger, stop after its last round."""
        max_count = (
            None if self._ledger_round_count is None else max(self._ledger_round_count - first_round, 0)
        )
        with self._run.open_evidence() as evidence:
            frames = islice(evidence.read_frames(first_round), max_count)
            yield from (entry for _, entry in decode_entries(frames, first_round))


def _decode_reports(entry: EvidenceEntry) -> dict[str, GroupReport]:
    """Return the round's reports by aggregator name, without verifying their signatures."""
    messages = map(decode_unverified, entry.decision.proposal.reports)
    return {message.sender: decode(message.payload, GroupReport) for message in messages}


def _find_sample(reports: Mapping[str, GroupReport]) -> bytes:
    """A report omits the sample after the stream's timeout."""
    return next(
        (decode_unverified(report.sample).payload for report in reports.values() if report.sample), b""
    )
