"""Aggregators that build and certify records from the documented formulas, with eth_abi and eth_account."""

from eth_abi import encode
from eth_account import Account
from eth_utils import keccak

from chain.client import LedgerClient
from chain.embedded import EmbeddedChain
from chain.types import Admission, CertifiedRecord, DeploymentParameters

RECORD_TYPES = [
    *("uint64", "bytes32", "bool"),
    *("(string,uint16,bytes32)[]", "string[]", "(uint16,address,bytes)[]"),
    *("bytes32", "bytes"),
]
VOTE_TYPES = ["string", "uint256", "address", "bytes32", "uint64", "uint64", "bytes32"]


def create_admission(worker, group=1):
    """Return the admission of a worker whose public key is its id."""
    return Admission(worker, group, keccak(worker.encode()))


FOUNDERS = [create_admission("w1.1"), create_admission("w1.2"), create_admission("w2.1", 2)]


class Consortium:
    def __init__(self, path=None, founders=FOUNDERS, chain=None, signer_count=4):
        self.signers = [Account.from_key(keccak(index + 1)) for index in range(signer_count)]
        addresses = tuple(bytes.fromhex(signer.address[2:]) for signer in self.signers)
        self.parameters = DeploymentParameters(keccak(b"run"), keccak(b"scenario"), addresses, b"ed25519")
        self.chain = chain or EmbeddedChain.create(path)
        self.ledger = LedgerClient.deploy(self.chain, self.parameters, len(founders))
        self.ledger.admit_founders(founders)
        self.next_round, self.head = 0, self.ledger.get_genesis()

    def certify_next_record(
        self, body=b"", is_final=False, admitted=(), silenced=(), view=0, vote_count=3, replaced=()
    ):
        fields = [self.next_round, self.head, is_final, admitted, silenced, replaced, keccak(body), body]
        record = encode(RECORD_TYPES, fields)
        self.next_round, self.head = self.next_round + 1, keccak(record)
        return self.sign_record(record, view, vote_count)

    def sign_record(self, record, view=0, vote_count=3):
        round_number = int.from_bytes(record[:32])
        signers, digest = self.signers[:vote_count], keccak(record)
        signatures = (self.sign_vote(signer, "COMMIT", round_number, view, digest) for signer in signers)
        return CertifiedRecord(record, view, tuple(signatures))

    def sign_vote(self, signer, phase, round_number, view, digest):
        domain = [self.chain.chain_id, self.ledger.address, self.parameters.run_id]
        vote_hash = keccak(encode(VOTE_TYPES, [phase, *domain, round_number, view, digest]))
        return bytes(signer.unsafe_sign_hash(vote_hash).signature)
