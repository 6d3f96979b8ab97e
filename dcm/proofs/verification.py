"""`dcm.verify_proof`: checks a proof against what the caller trusts: a genesis or a roster, and a chain."""

import re
from contextlib import closing
from pathlib import Path

from dcm.errors import InputError, ProtocolViolation
from dcm.proofs.round_proof import LedgerOrigin, ProvenRound, RoundProof, decode_proof, verify_round_proof
from dcm.runs.chain_endpoints import connect_chain, convert_chain_errors
from dcm.runs.ledger import LedgerClient
from dcm.scenarios.loading import read_file

MAX_PROOF_BYTES = 2**27


class InvalidProof(Exception):
    """The proof is malformed, changed, or for another run."""


def verify_proof(
    proof: bytes | str | Path,
    *,
    genesis: str | None = None,
    roster: str | Path | None = None,
    rpc: str | None = None,
) -> ProvenRound:
    """Return the result that `proof`, a file or its content, proves. Raises InvalidProof otherwise.

    Either `genesis`, from the run's summary.json, or the deployed `roster` identifies the run.
    With `rpc`, the contract on that chain must also have the record.
    """
    expected_genesis = _resolve_genesis(genesis, roster)
    data = proof if isinstance(proof, bytes) else read_file(Path(proof), MAX_PROOF_BYTES)
    try:
        round_proof = decode_proof(data)
        proven_round = verify_round_proof(round_proof, expected_genesis)
    except ProtocolViolation as error:
        raise InvalidProof(error.detail) from None
    if rpc is not None:
        with convert_chain_errors():
            _compare_with_chain(round_proof, proven_round, expected_genesis, rpc)
    return proven_round


def _resolve_genesis(genesis: str | None, roster: str | Path | None) -> bytes:
    if roster is not None and genesis is None:
        from dcm.live.consortium_config import read_genesis

        return read_genesis(roster)
    if genesis is None or roster is not None:
        raise InputError("identify the run with exactly one of --genesis and --roster")
    if not (match := re.fullmatch("(?:0x)?([0-9a-f]{64})", genesis.strip().lower())):
        raise InputError(f"the genesis must be 64 hexadecimal digits, not {genesis!r:.100}")
    return bytes.fromhex(match[1])


def _compare_with_chain(proof: RoundProof, proven_round: ProvenRound, genesis: bytes, url: str) -> None:
    domain, round_number = proof.origin.domain, proven_round.round
    if not isinstance(proof.origin, LedgerOrigin):
        raise InputError('the run has ledger = "none": there is no chain to compare with')
    with closing(connect_chain(url)) as chain:
        client = LedgerClient(chain, domain.contract)
        if chain.chain_id != domain.chain_id or not client.is_genuine() or client.get_genesis() != genesis:
            raise InvalidProof(
                f"chain {chain.chain_id} has no Ledger of this run at 0x{domain.contract.hex()}"
            )
        if (round_count := client.rounds()) <= round_number:
            raise InputError(f"round {round_number} is not on the chain yet: it has {round_count} rounds")
        if (digest := client.round(round_number).digest.hex()) != proven_round.digest:
            raise InvalidProof(f"the chain has the record {digest} for round {round_number}")
