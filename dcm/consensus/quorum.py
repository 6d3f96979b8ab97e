"""The committee of aggregators, vote counting, and certificates: a quorum of signatures on one vote."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from dcm.consensus.node_names import name_founding_aggregators, name_successor
from dcm.consensus.stream import StreamTerms
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, MessageKind, NodeName, VotePayload
from dcm.messages.keys import PublicKey, Secp256k1Scheme, SignatureScheme
from dcm.messages.serialization import WireStruct

EPOCH_NUMBER_SIZE = 2
"""The bytes of the new epoch's number, with which the details of a replacement start."""


def compute_max_faulty(aggregator_count: int) -> int:
    """Return f, the number of aggregators that may be faulty."""
    return (aggregator_count - 1) // 3


def compute_quorum_size(aggregator_count: int) -> int:
    """Return the smallest size at which any two sets share an honest aggregator: 3 of 4, but 4 of 5."""
    return (aggregator_count + compute_max_faulty(aggregator_count)) // 2 + 1


class Certificate(WireStruct, frozen=True):
    vote: VotePayload
    signatures: tuple[tuple[NodeName, bytes], ...]
    """Pairs of signer and signature, sorted by signer."""


class Committee:
    """The aggregators of a round. Each has three independent attributes besides its key:

    - a name, which identifies it in messages;
    - a group, from 1, whose workers it serves;
    - an index, from 0, which is its position in the contract's list and in the leader rotation.

    `keys` and `groups` (group by name) are in index order. `groups` defaults to the founding aggregators.
    A committee serves for one epoch, from `first_round` on. A successor inherits the group and the index.
    `stream` names the source whose samples every epoch accepts, if the run has one.
    """

    def __init__(
        self,
        codec: EnvelopeCodec,
        keys: Sequence[PublicKey],
        groups: Mapping[str, int] | None = None,
        scheme: SignatureScheme | None = None,
        stream: StreamTerms | None = None,
    ) -> None:
        self.codec = codec
        self.stream = stream
        self.scheme = scheme or Secp256k1Scheme()
        self.groups = name_founding_aggregators(len(keys)) if groups is None else groups
        self.names = tuple(self.groups)
        self.keys = dict(zip(self.names, keys, strict=True))
        self.max_faulty = compute_max_faulty(len(keys))
        self.quorum_size = compute_quorum_size(len(keys))
        self._names_by_group = {group: name for name, group in self.groups.items()}
        self.first_round = 0
        self.previous: Committee | None = None
        self.served_keys: Mapping[str, PublicKey] = self.keys
        """The keys of this committee and of all earlier ones."""
        self.served_groups = self.groups
        self.retirement_rounds: Mapping[str, int] = {}
        """By retired aggregator, the round whose record replaced it."""
        self.details: Mapping[str, bytes] = {}
        """By successor, the details of the approval that appointed it."""
        self.replacements: Mapping[int, Sequence[tuple[int, bytes, bytes]]] = {}
        """By round, the replacements that led to this committee, as the records list them."""

    @property
    def epochs(self) -> list[Committee]:
        """The committees from the founding one to this one."""
        return [*self.previous.epochs, self] if self.previous else [self]

    @property
    def fault_tolerance_note(self) -> str:
        return f"Of {len(self.names)} aggregators at most {self.max_faulty} may be faulty."

    def get_name(self, group: int) -> str:
        return self._names_by_group[group]

    def get_index(self, name: str) -> int:
        return self.names.index(name)

    def find_name(self, public_key: bytes) -> str | None:
        return next((name for name, key in self.keys.items() if key.data == public_key), None)

    def get_leader(self, round_number: int, view: int) -> str:
        return self.names[(round_number + view) % len(self.names)]

    def get_voting_key(self, name: str) -> PublicKey | None:
        """Return None for a retired or unknown aggregator."""
        return self.keys.get(name)

    def find_epoch(self, round_number: int) -> Committee:
        """Return the committee of `round_number`: this one, or an earlier one."""
        committee = self
        while committee.previous and round_number < committee.first_round:
            committee = committee.previous
        return committee

    def apply_replacements(
        self, replaced: Iterable[tuple[int, bytes, bytes]], record_round: int
    ) -> Committee:
        """Return the committee that follows the record of `record_round`, which lists `replaced`."""
        committee = self
        for group, address, details in replaced:
            committee = committee._replace_aggregator(group, address, details, record_round)
        return committee

    def _replace_aggregator(self, group: int, address: bytes, details: bytes, record_round: int) -> Committee:
        if (retired := self._names_by_group.get(group)) is None:
            raise ProtocolViolation(
                "replacement", f"the record replaces the aggregator of unknown group {group}"
            )
        successor = name_successor(retired)
        groups = {successor if name == retired else name: group for name, group in self.groups.items()}
        keys = {**self.served_keys, successor: self.scheme.load_public_key(address)}
        committee = Committee(self.codec, [keys[name] for name in groups], groups, self.scheme, self.stream)
        committee.first_round, committee.previous = record_round + 1, self
        committee.served_keys, committee.served_groups = keys, {**self.served_groups, successor: group}
        committee.retirement_rounds = {**self.retirement_rounds, retired: record_round}
        committee.details = {**self.details, successor: details[EPOCH_NUMBER_SIZE:]}
        listed = (*self.replacements.get(record_round, ()), (group, address, details))
        committee.replacements = {**self.replacements, record_round: listed}
        return committee

    def copy_without_cache(self) -> Self:
        """Return the same founding aggregators with a new codec, which has verified no signature yet."""
        codec = type(self.codec)(self.codec.domain, self.codec.cache_size)
        return type(self)(codec, list(self.keys.values()), self.groups, self.scheme, self.stream)

    def verify_certificate(self, certificate: Certificate, kind: MessageKind, round_number: int) -> None:
        """Raise ProtocolViolation unless exactly a quorum of distinct aggregators signed the vote."""
        signers = [signer for signer, _ in certificate.signatures]
        if signers != sorted(set(signers)) or len(signers) != self.quorum_size:
            detail = f"the certificate needs {self.quorum_size} distinct votes, sorted by signer"
            raise ProtocolViolation("certificate", detail)
        for signer, signature in certificate.signatures:
            key = self.get_voting_key(signer)
            if not key or not self.codec.verify_vote(key, kind, round_number, certificate.vote, signature):
                detail = f"the {kind.name} vote of {signer} does not verify"
                raise ProtocolViolation("certificate", detail, signer)


class VoteCounter:
    """The votes of one phase. Each signer counts once, with its first vote in its highest view."""

    def __init__(self, quorum_size: int) -> None:
        self._quorum_size = quorum_size
        self._votes: dict[str, tuple[VotePayload, bytes]] = {}

    def add_vote(self, signer: str, vote: VotePayload, signature: bytes) -> bool:
        """Return whether the vote was counted."""
        previous = self._votes.get(signer)
        if previous and previous[0].view >= vote.view:
            return False
        self._votes[signer] = (vote, signature)
        return True

    def build_certificate(self, vote: VotePayload) -> Certificate | None:
        if len(self._votes) < self._quorum_size:
            return None
        signatures = [
            (signer, signature) for signer, (counted, signature) in self._votes.items() if counted == vote
        ]
        if len(signatures) < self._quorum_size:
            return None
        return Certificate(vote, tuple(sorted(signatures)[: self._quorum_size]))

    def count_dissenting_votes(self, view: int) -> int:
        """Count the votes in `view` that are not for the record with the most votes."""
        counts = Counter(vote.digest for vote, _ in self._votes.values() if vote.view == view)
        return counts.total() - max(counts.values(), default=0)
