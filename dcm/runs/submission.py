"""`dcm.submit`: sends the certified rounds of a run directory that its chain lacks."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from dcm.consensus.faults import read_faults
from dcm.consensus.record import Decision, Record, verify_certified_record
from dcm.errors import InputError
from dcm.messages.envelope import MessageKind
from dcm.runs import ledger
from dcm.runs.chain_endpoints import Web3Object, connect_funded_chain, convert_chain_errors, select_endpoint
from dcm.runs.evidence import decode_entries
from dcm.runs.stored_run import StoredRun
from dcm.storage.run_directory import EVIDENCE_FILE, AuditFinding, attribute_violations


def submit(
    path: str | Path,
    *,
    rpc: str | None = None,
    web3: Web3Object | None = None,
    keystore: str | Path | None = None,
) -> int:
    """Send the missing rounds to the chain at the URL `rpc` or of `web3`, and return their number.

    Any funded account can do so, since the contract verifies the certificates. The directory is not changed.
    Raises ChainError if the chain rejects a transaction; the rounds sent before it remain recorded.
    """
    if (endpoint := select_endpoint(rpc, web3)) is None:
        raise InputError("the chain is missing: pass its URL with --rpc")
    try:
        run = StoredRun(path, replay=False)
        if (ledger_kind := run.genesis_config.ledger) != "rpc":
            raise InputError(f'{path} is on no external chain: it was run with ledger = "{ledger_kind}"')
        with closing(connect_funded_chain(endpoint, keystore)) as chain:
            with convert_chain_errors():
                connection = ledger.LedgerConnection.attach(run.genesis_config, chain)
            return _submit_evidence(run, connection)
    except AuditFinding as finding:
        raise InputError(f"cannot submit {path}: {finding}") from None


def _submit_evidence(run: StoredRun, connection: ledger.LedgerConnection) -> int:
    recorded_count = connection.client.rounds()
    with run.open_evidence() as evidence:
        decisions = _read_decisions(run, evidence.read_frames(), connection)
        connection.submit_decisions(islice(decisions, recorded_count, None))
        connection.report_equivocations(evidence.frame_count)
        return max(evidence.frame_count - recorded_count, 0)


def _read_decisions(
    run: StoredRun, frames: Iterable[bytes], connection: ledger.LedgerConnection
) -> Iterator[Decision]:
    """Yield each certified decision, and queue its proofs against aggregators on `connection`."""
    committee, stored_format = run.first_round.committee, run.genesis_config.format
    for round_number, entry in decode_entries(frames, 0):
        decision, record = entry.decision, entry.decision.proposal.record
        with attribute_violations(EVIDENCE_FILE, round_number):
            verify_certified_record(committee, record, decision.certificate, MessageKind.COMMIT, round_number)
            committee = committee.apply_replacements(
                Record.decode(record, stored_format).replaced, round_number
            )
            if connection.client.build.has_accountability:
                faults = [
                    fault for fault in read_faults(decision) if fault.aggregator in committee.served_keys
                ]
                connection.add_faults(faults, committee)
        yield decision
