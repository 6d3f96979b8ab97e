"""Values that the ledger accepts and returns. Addresses are 20 raw bytes, digests 32."""

from typing import NamedTuple

GWEI = 10**9  # wei


class ChainError(Exception):
    """The chain or the contract rejected an operation, or a stored chain is invalid."""


class RpcTimeoutError(ChainError):
    """The node was unreachable, or did not respond within the timeout."""


class DeploymentParameters(NamedTuple):
    """Values fixed at deployment. Group g belongs to `aggregators[g - 1]`; `scheme` is opaque."""

    run_id: bytes
    scenario_digest: bytes
    aggregators: tuple[bytes, ...]
    scheme: bytes


class StakeTerms(NamedTuple):
    """What a joining worker pays, in wei, and the seconds for which a deposit stays locked after an exit."""

    deposit: int
    fee: int
    exit_delay: int


class Admission(NamedTuple):
    """A worker's membership in a group. `key` is the keccak256 of its public key."""

    worker: str
    group: int
    key: bytes


class Registration(NamedTuple):
    """A request for admission, sent by `account`. The contract does not verify `proof`."""

    group: int
    public_key: bytes
    proof: bytes
    account: bytes


class Replacement(NamedTuple):
    """A change of a group's aggregator, from the next round on. `details` is opaque to the contract."""

    group: int
    successor: bytes
    details: bytes


class Equivocation(NamedTuple):
    """Two COMMITs, or else two PREPAREs, of one aggregator in one view, for different digests."""

    is_commit: bool
    round: int
    view: int
    digests: tuple[bytes, bytes]
    signatures: tuple[bytes, bytes]


class RoundEvent(NamedTuple):
    """A recorded round. Its record's `previous` is the digest of the preceding round, or the genesis."""

    round: int
    digest: bytes
    final: bool
    admitted: tuple[Admission, ...]
    silenced: tuple[str, ...]
    evidence: bytes
    body: bytes


class CertifiedRecord(NamedTuple):
    """An encoded record, with a quorum's COMMIT votes for it in `view`."""

    record: bytes
    view: int
    signatures: tuple[bytes, ...]
