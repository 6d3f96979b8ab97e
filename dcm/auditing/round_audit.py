"""`dcm audit --round K`: verifies one round completely, and trusts the quorum for the rounds before it.

A record names the digests of its predecessor and of its reports. The certificate of round K therefore
authenticates all earlier evidence, from which the state of round K is derived without further signatures.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from dcm.auditing.audit_result import Audit, list_assumptions
from dcm.auditing.site_audit import SiteAudit
from dcm.auditing.table_check import TableCheck
from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.record import Record, hash_record
from dcm.consensus.round import Round
from dcm.errors import InputError, ProtocolViolation
from dcm.runs.evidence import decode_entries
from dcm.runs.replay import replay_rounds
from dcm.runs.run_statistics import RunStatistics
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import STOPPED, get_identity_fields
from dcm.storage.format_1 import get_csv_formatter
from dcm.storage.run_directory import EVIDENCE_FILE, ROUNDS_FILE, SUMMARY_FILE, attribute_violations


class _VerifiedRound(NamedTuple):
    head: bytes
    """The digest of the audited round's record, or with `follows_to_end` of the last record."""
    statistics: RunStatistics
    not_checked: list[str]


def audit_round(
    run: StoredRun, result: Audit, round_number: int, site_audit: SiteAudit, *, follows_to_end: bool
) -> None:
    """Fill in `result`. Raises AuditFinding, or InputError if the evidence lacks the round."""
    head, statistics, not_checked = _verify_round(run, round_number, follows_to_end=follows_to_end)
    result.aggregators = get_identity_fields(run.genesis_config, run.scenario)["aggregators"]
    result.rounds, result.head, result.successors = 1, head.hex(), statistics.get_successors()
    try:
        msgspec.convert(dict(run.summary), run.scenario.summary_type)  # no check has covered its types
    except (msgspec.ValidationError, UnicodeError) as error:
        result.warnings = [
            f"{SUMMARY_FILE} does not match the schema, so audit the whole run: {error!s:.200}"
        ]
    else:
        result.warnings = run.scenario.get_result_warnings(run.summary)
    if run.summary["status"] == STOPPED:
        result.warnings.append(f"the summary says that the run stopped: {run.summary.get('reason')!s:.1000}")
    result.unchecked_sites = site_audit.list_unchecked_sites()
    result.not_checked = [*not_checked, *site_audit.describe_unchecked(), *list_assumptions(run)]


def _verify_round(run: StoredRun, round_number: int, *, follows_to_end: bool) -> _VerifiedRound:
    current_round, stored_format = run.first_round, run.genesis_config.format
    statistics = RunStatistics(run.workload.create_metrics(is_audit=True), current_round)
    metrics, row_count = statistics.metrics, 0
    # A stream has the row of a round only after the next sample, whose round is then verified as well.
    last_round_number = round_number + bool(current_round.committee.stream)
    with run.open_evidence() as evidence, run.directory.open_file(ROUNDS_FILE) as file:
        format_value = get_csv_formatter(stored_format)
        table = TableCheck(
            ROUNDS_FILE, file, metrics.columns, metrics.get_tolerance, format_value, run.is_unfinished
        )
        frames = evidence.read_frames()
        for frame in _read_frames(frames, last_round_number + 1):
            certified_round = _replay_round(frame, current_round, current_round.number < round_number)
            rows = list(statistics.add_round(certified_round))
            table.check_rows(rows)
            row_count, current_round = row_count + len(rows), certified_round.result.next_round
        if current_round.number <= round_number:
            raise InputError(
                f"there is no round {round_number}: the evidence has {current_round.number} rounds"
            )
        head = current_round.previous_digest
        if follows_to_end:
            head = _follow_digests(frames, current_round.number, head, stored_format)

    not_checked = [f"The rounds after round {current_round.number - 1}, and whether the run ended well."]
    if round_number:
        not_checked.insert(
            0, f"The signatures and screening before round {round_number}: the quorum is trusted for them."
        )
    if row_count <= round_number or not table.has_all_rows:
        not_checked.append(f"The row of round {round_number} in {ROUNDS_FILE}.")
    return _VerifiedRound(
        head, statistics, [*not_checked, "The chain, nodes.csv, summary.json and the seal."]
    )


def _read_frames(frames: Iterator[bytes], count: int) -> Iterator[bytes]:
    with attribute_violations(EVIDENCE_FILE):
        yield from (frame for _, frame in zip(range(count), frames, strict=False))  # islice limits `count`


def _replay_round(frame: bytes, current_round: Round, is_trusted: bool) -> CertifiedRound:
    if is_trusted:
        # Unverified evidence may raise anything. Verifying it then gives the finding.
        with suppress(Exception):
            (certified_round,) = replay_rounds([frame], current_round.copy_without_cache(), is_trusted=True)
            if not certified_round.result.record.replaced:  # a replacement decides whose later votes count
                return certified_round
    (certified_round,) = replay_rounds([frame], current_round, is_trusted=False)
    return certified_round


def _follow_digests(
    frames: Iterator[bytes], first_round_number: int, head: bytes, stored_format: int
) -> bytes:
    """Return the digest of the last record, provided that the records link it to `head`."""
    for round_number, entry in decode_entries(frames, first_round_number):
        record = entry.decision.proposal.record
        with attribute_violations(EVIDENCE_FILE, round_number):
            if Record.decode(record, stored_format).previous_digest != head:
                raise ProtocolViolation("order", "the record does not build on the previous record")
        head = hash_record(record)
    return head
