"""Derives the records of stored evidence again, with the functions that the nodes use."""

from collections.abc import Iterable, Iterator

import numpy as np

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.computation import ValidationStage
from dcm.consensus.record import Record
from dcm.consensus.round import Round, RoundResult
from dcm.errors import ProtocolViolation
from dcm.messages.record_body import RecordBody
from dcm.runs.evidence import EvidenceEntry, decode_entries
from dcm.storage.run_directory import EVIDENCE_FILE, attribute_violations

_RECORD_RULES = {
    "round": ("order", "the record is of another round"),
    "previous_digest": ("order", "the record does not build on the previous record"),
    "evidence_digest": ("evidence", "the reports are not those that the record names"),
    "admitted": ("admission", "the record's admissions do not follow from the join requests"),
    "silenced": ("silence", "the record's silencings do not follow from the marks"),
    "replaced": ("replacement", "the record's replacements do not follow from the approvals"),
}
_BODY_RULES = {
    "marked": ("mark", "the record's marks are not those of the reports"),
    "scores": ("score", "the record's scores are not the norms of the reported residuals"),
    "weights": ("weights", "the record's weights do not follow from the reported residuals"),
    "solution": ("blend", "the record's solution is not the blend of the groups' results"),
}


def replay_rounds(
    frames: Iterable[bytes], first_round: Round, *, is_trusted: bool
) -> Iterator[CertifiedRound]:
    """Yield the round of each frame of evidence. Raises AuditFinding at the first invalid one.

    `is_trusted` is for a node's own storage: it verified the signatures and findings before it wrote them.
    """
    current_round = first_round
    for round_number, entry in decode_entries(frames, first_round.number):
        with attribute_violations(EVIDENCE_FILE, round_number):
            result = _derive_result(current_round, entry, is_trusted)
        yield CertifiedRound(entry.decision, result)
        current_round = result.next_round


def _derive_result(current_round: Round, entry: EvidenceEntry, is_trusted: bool) -> RoundResult:
    if current_round.computation.is_finished:
        raise ProtocolViolation("final", "it follows the final record")
    proposal = entry.decision.proposal
    if is_trusted:
        with current_round.committee.codec.skip_verification():
            result = current_round.derive_record(proposal, None)
    else:
        current_round.verify_decision(entry.decision)
        result = current_round.derive_record(proposal, ValidationStage.AUDIT)
    if result.proposal.record != proposal.record:
        raise _identify_violation(entry, result, current_round.committee.codec.stored_format)
    if result.annex != entry.annex:
        raise ProtocolViolation("annex", "the annex is not the one that the record names")
    return result


def _identify_violation(entry: EvidenceEntry, result: RoundResult, stored_format: int) -> ProtocolViolation:
    """The first rule that a quorum broke when it certified `entry` instead of `result`."""
    record = Record.decode(entry.decision.proposal.record, stored_format)
    body = RecordBody.decode(record.body, entry.annex)
    broken_rules = [
        rule for name, rule in _RECORD_RULES.items() if getattr(record, name) != getattr(result.record, name)
    ]
    for name, rule in _BODY_RULES.items():
        if np.asarray(getattr(body, name)).tobytes() != np.asarray(getattr(result.content, name)).tobytes():
            broken_rules.append(rule)
    if record.is_final != result.record.is_final:
        broken_rules.append(("final", "the record's final flag is wrong"))
    broken_rules.append(("record", "the record does not follow from its reports"))
    rule_name, detail = broken_rules[0]
    signers = ", ".join(signer for signer, _ in entry.decision.certificate.signatures)
    return ProtocolViolation(rule_name, f"{detail}, yet a quorum signed it", signers)
