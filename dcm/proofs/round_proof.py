"""The encoding of a proof, and its verification against a genesis digest."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from dcm.consensus.quorum import Certificate, Committee
from dcm.consensus.record import Handover, Record, hash_record, verify_certified_record
from dcm.consensus.stream import find_ending
from dcm.consensus.succession import follow_handovers
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, MessageKind, SigningDomain
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import Array, WireStruct, decode, encode
from dcm.runs.genesis_config import GenesisConfig, StoredStake
from dcm.runs.genesis_terms import GenesisTerms
from dcm.runs.ledger import Admission, ChainError, DeploymentParameters


class LedgerOrigin(WireStruct, frozen=True, tag=True):
    """A run with a contract. Every vote covers `domain`, and the genesis covers the other fields."""

    domain: SigningDomain
    parameters: DeploymentParameters
    stake: StoredStake | None
    founders: tuple[Admission, ...]

    @property
    def aggregators(self) -> tuple[bytes, ...]:
        return tuple(self.parameters.aggregators)

    def compute_genesis(self) -> bytes:
        if self.domain.run_id != self.parameters.run_id:
            raise ProtocolViolation("run", "its votes are for another run than its genesis")
        stake = self.stake.to_terms() if self.stake else None
        try:
            return GenesisTerms(self.parameters, self.founders, stake).compute_genesis()
        except ChainError as error:
            raise ProtocolViolation("format", str(error)) from None


class OffchainOrigin(WireStruct, frozen=True, tag=True):
    """A run with `ledger = "none"`, whose genesis covers the whole config."""

    config: GenesisConfig

    @property
    def domain(self) -> SigningDomain:
        return self.config.domain

    @property
    def aggregators(self) -> tuple[bytes, ...]:
        return self.config.aggregators

    def compute_genesis(self) -> bytes:
        if self.config.compute_offchain_genesis() != self.config.genesis:
            raise ProtocolViolation("genesis", "the genesis config does not match its own digest")
        return self.config.genesis


class RoundProof(WireStruct, frozen=True):
    """Every byte is covered by the genesis digest or by a signature."""

    format: Literal[2]
    origin: LedgerOrigin | OffchainOrigin
    handovers: tuple[Handover, ...]
    """The certified records before this round that replace an aggregator."""
    record: bytes
    certificate: Certificate
    annex: bytes


@dataclass(frozen=True)
class ProvenRound:
    """A round's result that a quorum of the run's aggregators has certified."""

    round: int
    digest: str
    is_final: bool
    signers: tuple[str, ...]
    solution: NDArray[Any]
    """Complex for a complex equation."""
    weights: Array
    stream_ending: str | None = None
    """How the record ends a stream, if it does. It then repeats the previous round's solution."""


def decode_proof(data: bytes) -> RoundProof:
    """Raises ProtocolViolation. MessagePack has several encodings of a value, and only one is accepted."""
    proof = decode(data, RoundProof)
    if encode(proof) != data:
        raise ProtocolViolation("format", "the encoding is not canonical")
    return proof


def verify_round_proof(proof: RoundProof, expected_genesis: bytes) -> ProvenRound:
    """Raises ProtocolViolation unless the run with `expected_genesis` has certified the record."""
    origin = proof.origin
    if (genesis := origin.compute_genesis()) != expected_genesis:
        raise ProtocolViolation("genesis", f"it is for the run with the genesis {genesis.hex()}")
    keys = [Secp256k1Scheme().load_public_key(address) for address in origin.aggregators]
    committee = follow_handovers(Committee(EnvelopeCodec(origin.domain), keys), proof.handovers)
    record = Record.decode(proof.record)
    if record.round < committee.first_round:
        raise ProtocolViolation("order", f"it lists a replacement that does not precede round {record.round}")
    verify_certified_record(committee, proof.record, proof.certificate, MessageKind.COMMIT, record.round)
    body = RecordBody.decode(record.body, proof.annex)
    signers = tuple(signer for signer, _ in proof.certificate.signatures)
    digest = hash_record(proof.record).hex()
    ending = find_ending(record.is_final, body.extra_data)
    result = (body.get_solution(), body.weights, ending.name.lower() if ending else None)
    return ProvenRound(record.round, digest, record.is_final, signers, *result)
