"""`dcm.export_proof`: builds a round's proof from a run directory."""

from pathlib import Path

from dcm.consensus.record import Handover, Record
from dcm.errors import InputError, ProtocolViolation
from dcm.messages.serialization import encode
from dcm.proofs.round_proof import LedgerOrigin, OffchainOrigin, RoundProof, verify_round_proof
from dcm.runs.evidence import decode_entries
from dcm.runs.genesis_terms import get_genesis_terms
from dcm.runs.stored_run import StoredRun
from dcm.storage.atomic_files import write_atomically
from dcm.storage.run_directory import AuditFinding


def export_proof(path: str | Path, round: int, out: str | Path | None = None) -> bytes:
    """Return the proof of round `round` of the run directory `path`, and write it to the new file `out`."""
    if out is not None and Path(out).exists(follow_symlinks=False):
        raise InputError(f"{out} exists already: name another file")
    try:
        run = StoredRun(path, replay=False)
        proof = _build_proof(run, round)
        verify_round_proof(proof, run.genesis_config.genesis)
    except (AuditFinding, ProtocolViolation) as error:
        raise InputError(f"cannot export a proof from {path}: {error}") from None
    data = encode(proof)
    if out is not None:
        try:
            write_atomically(Path(out), data)
        except OSError as error:
            raise InputError(f"{out} can't be written: {error.strerror}") from None
    return data


def _build_proof(run: StoredRun, expected_round: int) -> RoundProof:
    config, path = run.genesis_config, run.directory.path
    if config.signature == "none":
        raise InputError(f'{path} was run with signature = "none": it has no certificates')
    if config.format == 1:
        raise InputError(f"{path} has format 1, whose votes do not sign the run id: use dcm audit instead")
    origin: LedgerOrigin | OffchainOrigin = OffchainOrigin(config)
    if config.ledger != "none":
        terms = get_genesis_terms(config, run.workload)
        origin = LedgerOrigin(config.domain, terms.parameters, config.stake, terms.founders)
    handovers: list[Handover] = []
    round_count = 0
    with run.open_evidence() as evidence:
        for round_number, entry in decode_entries(evidence.read_frames(0), 0):
            record, certificate = entry.decision.proposal.record, entry.decision.certificate
            if round_number == expected_round:
                if Record.decode(record).round != expected_round:
                    raise ProtocolViolation("order", f"entry {expected_round} is the record of another round")
                return RoundProof(2, origin, tuple(handovers), record, certificate, entry.annex)
            if Record.decode(record).replaced:
                handovers.append(Handover(record, certificate))
            round_count += 1
    raise InputError(f"{path} has no round {expected_round}: it has {round_count} rounds, counted from 0")
