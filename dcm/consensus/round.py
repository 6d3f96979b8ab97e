"""The rules of one round: which reports are valid, and which record follows from a set of reports.

Aggregators and the audit both use this module. A Round is immutable and its methods are pure, so it caches
their results, and nodes that share a Round share that work.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

from dcm.consensus import format_1
from dcm.consensus.computation import (
    Computation,
    ComputationResult,
    ComputationState,
    GroupResults,
    StreamComputation,
    ValidationStage,
)
from dcm.consensus.faults import MAX_INVALID_REPORT_AGE, FaultKind, ProvenFault, deduplicate_faults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Decision, Proposal, Record, Replacement, hash_record, verify_certified_record
from dcm.consensus.record_limits import RECORD_LIMITS
from dcm.consensus.report import MAX_APPROVALS, MAX_CONFLICTS, MAX_JOINS, remove_sample_digest
from dcm.consensus.report import GroupReport as GroupReport
from dcm.consensus.roster import Member, WorkerRoster
from dcm.consensus.stream import SAMPLE_DIGEST_SIZE, SOURCE_NAME, StreamEnding
from dcm.consensus.stream_round import EndedStream, StreamRound, select_ending
from dcm.consensus.succession import MAX_DETAILS_SIZE, Approval, select_replacements
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MAX_ENVELOPE_OVERHEAD, MessageKind, SignedMessage
from dcm.messages.keys import PublicKey, SignatureScheme
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode


class _ParsedReport(NamedTuple):
    group_results: GroupResults
    equivocators: Sequence[str]
    applicants: Sequence[PublicKey]
    digest: bytes
    approvals: Sequence[Approval]
    fault: ProvenFault | None
    sample: SignedMessage | None

    @property
    def sample_data(self) -> bytes:
        """It is empty without a sample, and for the end marker."""
        return self.sample.payload if self.sample else b""


type _RoundState = tuple[WorkerRoster, ComputationState, Sequence[ProvenFault]]


def _hash_evidence(reports: Sequence[_ParsedReport]) -> bytes:
    return hashlib.sha256(b"".join(report.digest for report in reports)).digest()


@dataclass(frozen=True)
class RoundResult:
    """A record, its decoded content, and the state that follows from it."""

    proposal: Proposal
    record: Record
    content: RecordBody
    annex: bytes
    groups: Sequence[GroupResults]
    admitted: Sequence[Member]
    next_round: Round
    faults: Sequence[ProvenFault] = ()
    """The faults that this round's reports prove."""
    sample: bytes | None = None
    """In a stream, the round's sample, unless the record has an ending."""

    @property
    def ending(self) -> StreamEnding | None:
        return self.next_round.ending


class Round:
    """The state at the start of a round: aggregators, workers, computation and the hash chain's head."""

    def __init__(
        self,
        committee: Committee,
        scheme: SignatureScheme,
        roster: WorkerRoster,
        computation: ComputationState,
        previous_digest: bytes,
        number: int = 0,
        faults: Sequence[ProvenFault] = (),
        earlier_states: Sequence[_RoundState] = (),
    ) -> None:
        self.committee = committee
        self.scheme = scheme
        self.roster = roster
        self.computation = computation
        self.previous_digest = previous_digest
        self.number = number
        self.faults = faults
        """The faults that the earlier rounds prove."""
        self._earlier_states = earlier_states
        """Those of the last MAX_INVALID_REPORT_AGE rounds, the latest first."""
        self._parsed_reports: dict[bytes, _ParsedReport] = {}
        self._passed_stages: dict[bytes, ValidationStage] = {}
        self._own_findings: dict[int, tuple[GroupResults, bytes]] = {}
        self._stream = None
        self._digest_size = 0
        """The bytes of a result's payload that name its sample."""
        if committee.stream:
            self._stream = StreamRound(committee, cast(StreamComputation, computation), number)
            self._digest_size = SAMPLE_DIGEST_SIZE
        # With strong references, a node that falls behind would keep every later round in memory.
        self._results: WeakValueDictionary[tuple[bytes, ...], RoundResult] = WeakValueDictionary()

    @cached_property
    def keys(self) -> Mapping[str, PublicKey]:
        """The public keys of all workers and aggregators, including retired ones, and of the source."""
        source_keys = {SOURCE_NAME: stream.source_key} if (stream := self.committee.stream) else {}
        return {**self.roster.keys, **self.committee.served_keys, **source_keys}

    @property
    def ending(self) -> StreamEnding | None:
        """How the previous record ended the stream, if it did."""
        return self.computation.ending if isinstance(self.computation, EndedStream) else None

    @cached_property
    def _max_result_size(self) -> int:
        return self._digest_size + self.computation.max_result_size

    @cached_property
    def max_report_size(self) -> int:
        """The size limit of a report, in bytes. Its proof may consist of two other reports."""
        return 3 * self._max_size_without_proof

    @cached_property
    def _max_size_without_proof(self) -> int:
        result_count = max(self.roster.capacity) + 2 * MAX_CONFLICTS
        results_size = result_count * (self._max_result_size + MAX_ENVELOPE_OVERHEAD)
        lists_size = (
            MAX_JOINS + MAX_APPROVALS + 1
        ) * MAX_ENVELOPE_OVERHEAD + MAX_APPROVALS * MAX_DETAILS_SIZE
        sample_size = (
            stream.max_sample_size + MAX_ENVELOPE_OVERHEAD if (stream := self.committee.stream) else 0
        )
        return results_size + self.computation.max_findings_size + lists_size + sample_size

    def copy_without_cache(self) -> Round:
        """Return the same state, which has validated no report yet."""
        state = (self.committee, self.scheme, self.roster, self.computation, self.previous_digest)
        return Round(*state, self.number, self.faults, self._earlier_states)

    def has_fault(self, key: tuple[str, FaultKind]) -> bool:
        return any(fault.key == key for fault in self.faults)

    def can_record_proof(self, messages: Sequence[SignedMessage]) -> bool:
        """Return whether each of `messages` fits into a report, and its sender served in its round."""
        return all(
            len(message.raw) <= self._max_size_without_proof
            and message.round <= self.number
            and message.sender in self.committee.find_epoch(message.round).groups
            for message in messages
        )

    def validate_result(self, group: int, result: SignedMessage) -> None:
        """Raise ProtocolViolation unless `group` may report this message. Its round is not checked."""
        name, member = result.sender, self.roster.members.get(result.sender)
        if result.kind is not MessageKind.RESULT or not member or member.group != group:
            detail = f"the message of {name} is not a result of group {group}"
            raise ProtocolViolation("membership", detail, name)
        if name in self.roster.silenced:
            detail = f"{name} was silenced in round {self.roster.silenced[name]}"
            raise ProtocolViolation("silence", detail, name)
        if (size := len(result.payload)) > (limit := self._max_result_size):
            detail = f"the result of {name} is too large: {size} bytes exceed the limit of {limit}"
            raise ProtocolViolation("size", detail, name)

    def are_conflicting_results(self, first: SignedMessage, second: SignedMessage) -> bool:
        """Return whether no honest worker signs both. Results for two samples are the source's fault."""
        size = self._digest_size
        return (
            first.payload != second.payload
            and (first.sender, first.round) == (second.sender, second.round)
            and first.payload[:size] == second.payload[:size]
        )

    def compute_findings(
        self, group: int, results: Sequence[SignedMessage], sample_data: bytes = b""
    ) -> bytes:
        """Screen a group's results. `validate_report` on this Round then trusts the returned findings."""
        if not (computation := self._find_computation(sample_data)):
            return b""
        results = list(map(remove_sample_digest, results) if sample_data else results)
        findings = computation.compute_findings(group, results)
        self._own_findings[group] = (GroupResults(group, results, findings), sample_data)
        return findings

    def find_sample(self, report: SignedMessage) -> SignedMessage | None:
        """Return the sample that a valid report carries."""
        return self._parse_report(report).sample

    def validate_report(self, report: SignedMessage, stage: ValidationStage) -> None:
        """Raise ProtocolViolation unless the report is valid."""
        if self._passed_stages.get(report.raw, stage + 1) <= stage:
            return
        fault = self._verify_findings(report, stage).fault
        if (
            fault
            and fault.kind is FaultKind.INVALID_REPORT
            and not self.is_invalid_report(fault.messages[0], ValidationStage(ValidationStage.ACCUSE - stage))
        ):
            detail = f"{report.sender} accuses {fault.aggregator} of a report that is valid"
            raise ProtocolViolation("proof", detail, report.sender)
        self._passed_stages[report.raw] = stage

    def is_invalid_report(self, report: SignedMessage, stage: ValidationStage) -> bool:
        """Check a report that is at most MAX_INVALID_REPORT_AGE rounds old, in the state of its round."""
        report_round = self
        if age := self.number - report.round:
            roster, computation, faults = self._earlier_states[age - 1]
            committee = self.committee.find_epoch(report.round)
            report_round = Round(committee, self.scheme, roster, computation, b"", report.round, faults)
        try:
            report_round._verify_findings(report, stage)
        except ProtocolViolation:
            return True
        return False

    def _verify_findings(self, report: SignedMessage, stage: ValidationStage) -> _ParsedReport:
        group_results = (parsed_report := self._parse_report(report)).group_results
        sample_data = parsed_report.sample_data
        if (group_results, sample_data) != self._own_findings.get(group_results.group) and (
            computation := self._find_computation(sample_data)
        ):
            try:
                computation.verify_findings(group_results, stage)
            except ProtocolViolation as error:
                raise ProtocolViolation(error.rule, error.detail, report.sender) from None
        return parsed_report

    def build_record(self, reports: Sequence[SignedMessage]) -> RoundResult:
        """Build the record that follows from valid `reports`, which must be in group order."""
        raw_reports = tuple([report.raw for report in reports])
        if cached_result := self._results.get(raw_reports):
            return cached_result
        parsed_reports = [self._parse_report(report) for report in reports]
        group_numbers = [report.group_results.group for report in parsed_reports]
        if group_numbers != sorted(set(group_numbers)) or len(reports) < self.committee.quorum_size:
            detail = f"a record needs the reports of {self.committee.quorum_size} groups, in group order"
            raise ProtocolViolation("quorum", detail)

        groups, sample_data, computation_result = self._aggregate_reports(parsed_reports)
        content, body, annex, offenders, next_computation = computation_result
        equivocators = (name for report in parsed_reports for name in report.equivocators)
        limits = format_1.RECORD_LIMITS if self.committee.codec.stored_format == 1 else RECORD_LIMITS
        due = tuple(dict.fromkeys((*self.roster.deferred_silencings, *sorted({*offenders, *equivocators}))))
        silenced = limits.limit_silencings(due) if due else ()
        if self.committee.codec.stored_format == 1:
            body, annex = content.encode(format_1.MAX_ON_CHAIN_ENTRIES)
        elif len(body) > limits.max_body_size:
            body, annex = content.encode_compact()
        roster = self.roster
        for group, results, _ in groups:
            roster = roster.record_attendance(group, {result.sender for result in results})
        roster = roster.silence_workers(silenced, self.number)
        if self.committee.codec.stored_format > 1:
            roster = roster.defer_silencings(due[len(silenced) :])
        admitted = roster.select_new_members(
            (report.group_results.group, key) for report in parsed_reports for key in report.applicants
        )[: limits.max_admissions]
        replaced = () if next_computation.is_finished else self._select_replacements(parsed_reports)
        record = Record(
            round=self.number,
            previous_digest=self.previous_digest,
            is_final=next_computation.is_finished,
            admitted=tuple(member.to_admission() for member in admitted),
            silenced=silenced,
            replaced=replaced,
            evidence_digest=_hash_evidence(parsed_reports),
            body=body,
        )
        proposal = Proposal(record.encode(self.committee.codec.stored_format), raw_reports)
        roster, head = roster.admit_members(admitted), hash_record(proposal.record)
        faults = deduplicate_faults(report.fault for report in parsed_reports if report.fault)
        next_round = Round(
            self.committee.apply_replacements(replaced, self.number),
            self.scheme,
            roster,
            next_computation,
            head,
            self.number + 1,
            (*self.faults, *faults),
            ((self.roster, self.computation, self.faults), *self._earlier_states)[:MAX_INVALID_REPORT_AGE],
        )
        round_result = RoundResult(
            proposal, record, content, annex, groups, admitted, next_round, faults, sample_data
        )
        self._results[raw_reports] = round_result
        return round_result

    def _aggregate_reports(
        self, reports: Sequence[_ParsedReport]
    ) -> tuple[list[GroupResults], bytes | None, ComputationResult]:
        """Return the groups that count, a stream's sample, and the result."""
        if not self._stream:
            groups = [report.group_results for report in reports]
            return groups, None, cast(Computation, self.computation).aggregate_groups(groups)
        payloads = {report.sample.payload for report in reports if report.sample}
        if ending := select_ending(payloads):
            return [], None, self._stream.end_stream(ending)
        (sample_data,) = payloads
        groups = [report.group_results for report in reports if report.sample]
        return groups, sample_data, self._stream.bind_sample(sample_data).aggregate_groups(groups)

    def _find_computation(self, sample_data: bytes) -> Computation | None:
        """Return None in a stream without `sample_data`."""
        if not self._stream:
            return cast(Computation, self.computation)
        return self._stream.bind_sample(sample_data) if sample_data else None

    def derive_record(self, proposal: Proposal, stage: ValidationStage | None) -> RoundResult:
        """Build the record from a proposal's reports.

        If `stage` is None, the proposal must be certified, and the findings are not verified again.
        """
        committee = self.committee
        if len(proposal.reports) > len(committee.names):
            detail = f"the proposal has {len(proposal.reports)} reports for {len(committee.names)} groups"
            raise ProtocolViolation("quorum", detail)
        reports = [committee.codec.verify_message(raw, committee.keys) for raw in proposal.reports]
        if stage is not None:
            for report in reports:
                self.validate_report(report, stage)
        else:
            # The certificate covers only the record, so the node that relays it could replace the reports.
            evidence_digest = _hash_evidence([self._parse_report(report) for report in reports])
            if (
                evidence_digest
                != Record.decode(proposal.record, committee.codec.stored_format).evidence_digest
            ):
                raise ProtocolViolation("evidence", "the reports do not match the record's evidence digest")
        return self.build_record(reports)

    def validate_proposal(self, proposal: Proposal, stage: ValidationStage | None) -> RoundResult:
        """Call `derive_record`, and raise ProtocolViolation unless it gives the proposed record."""
        round_result = self.derive_record(proposal, stage)
        if round_result.proposal.record != proposal.record:
            raise ProtocolViolation("record", "the record does not follow from its reports")
        return round_result

    def verify_decision(self, decision: Decision) -> None:
        record, certificate = decision.proposal.record, decision.certificate
        verify_certified_record(self.committee, record, certificate, MessageKind.COMMIT, self.number)

    def _select_replacements(self, reports: Sequence[_ParsedReport]) -> tuple[Replacement, ...]:
        approvals = [report.approvals for report in reports if report.approvals]
        return select_replacements(self.committee, approvals) if approvals else ()

    def _parse_report(self, report: SignedMessage) -> _ParsedReport:
        """Decode a report, and validate everything in it except the findings."""
        if cached_report := self._parsed_reports.get(report.raw):
            return cached_report
        signer = report.sender
        if report.kind is not MessageKind.REPORT or report.round != self.number:
            detail = f"the message of {signer} is not a report of round {self.number}"
            raise ProtocolViolation("report", detail, signer)
        if (size := len(report.raw)) > (limit := self.max_report_size):
            detail = f"the report of {signer} is too large: {size} bytes exceed the limit of {limit}"
            raise ProtocolViolation("size", detail, signer)
        group, content = self.committee.groups[signer], decode(report.payload, GroupReport)
        max_joins = MAX_JOINS if self.roster.is_open else 0
        if len(content.conflicts) > MAX_CONFLICTS or len(content.joins) > max_joins:
            detail = f"the report of {signer} has more than {MAX_CONFLICTS} conflicts or {max_joins} joins"
            raise ProtocolViolation("size", detail, signer)

        if len(content.approvals) > MAX_APPROVALS:
            detail = f"the report of {signer} has more than {MAX_APPROVALS} approvals"
            raise ProtocolViolation("size", detail, signer)
        if (content.approvals or content.proof) and self.committee.codec.stored_format == 1:
            raise ProtocolViolation("format", "a report of format 1 has no approvals and no proof", signer)

        fault = self._verify_proof(signer, content.proof) if content.proof else None
        results = self._verify_results(signer, group, content.results)
        sample = None
        if self._stream:
            sample = self._stream.verify_sample(signer, content, results)
            results = list(map(remove_sample_digest, results))
        elif content.sample:
            raise ProtocolViolation("sample", f"the report of {signer} has a sample, but no stream", signer)
        equivocators = [self._verify_conflict(signer, group, conflict) for conflict in content.conflicts]
        if content.joins and any(join.group != group for join in content.joins):
            detail = f"the report of {signer} has a join for a group other than {group}"
            raise ProtocolViolation("registration", detail, signer)
        applicants = [join.verify_key(self.committee.codec.domain, self.scheme) for join in content.joins]

        # Only an equivocating aggregator signs this many reports.
        if len(self._parsed_reports) > 4 * len(self.committee.names):
            self._parsed_reports.clear()
            self._passed_stages.clear()
        digest = group.to_bytes(2) + hashlib.sha256(report.payload).digest()
        group_results = GroupResults(group, results, content.findings)
        parsed_report = _ParsedReport(
            group_results, equivocators, applicants, digest, content.approvals, fault, sample
        )
        self._parsed_reports[report.raw] = parsed_report
        return parsed_report

    def _verify_proof(self, signer: str, proof: Sequence[bytes]) -> ProvenFault:
        """Verify a proof, except that a single report is invalid: that depends on the stage."""
        committee = self.committee
        messages = [committee.codec.verify_message(raw, committee.served_keys) for raw in proof[:3]]
        fault = ProvenFault.from_messages(messages, self.number)
        is_expired = (
            fault.kind is FaultKind.INVALID_REPORT and fault.round < self.number - MAX_INVALID_REPORT_AGE
        )
        if is_expired or self.has_fault(fault.key) or not self.can_record_proof(messages):
            detail = f"the proof against {fault.aggregator} is repeated, too large, or for an invalid round"
            raise ProtocolViolation("proof", detail, signer)
        return fault

    def _verify_results(self, signer: str, group: int, raw_results: Sequence[bytes]) -> list[SignedMessage]:
        results = [self._verify_result(group, raw) for raw in raw_results]
        senders = [result.sender for result in results]
        if {result.round for result in results} - {self.number}:
            detail = f"the report of {signer} has a result of a round other than {self.number}"
            raise ProtocolViolation("replay", detail, signer)
        if senders != sorted(set(senders)):
            detail = f"the report of {signer} must list each worker once, sorted by name"
            raise ProtocolViolation("report", detail, signer)
        if not self.roster.can_seat(group, senders):
            raise ProtocolViolation("seats", f"the report of {signer} has more workers than seats", signer)
        return results

    def _verify_conflict(self, signer: str, group: int, conflict: tuple[bytes, bytes]) -> str:
        """Return the worker that signed two different results for one round."""
        first, second = (self._verify_result(group, raw) for raw in conflict)
        if not self.are_conflicting_results(first, second):
            detail = f"{signer} does not prove that {first.sender} equivocated"
            raise ProtocolViolation("conflict", detail, signer)
        return first.sender

    def _verify_result(self, group: int, raw: bytes) -> SignedMessage:
        result = self.committee.codec.verify_message(raw, self.roster.keys)
        self.validate_result(group, result)
        return result
