"""Worker membership: registration, admission, seats and silencing. The records determine the roster."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import msgspec
from eth_hash.auto import keccak

from dcm.consensus.node_names import name_worker
from dcm.consensus.record import Admission
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SigningDomain
from dcm.messages.keys import TRANSPORT_KEY_SIZE, PrivateKey, PublicKey, SignatureScheme
from dcm.messages.serialization import WireStruct, encode

MAX_ABSENCES = 20
"""A worker that is absent from this many consecutive reports of its group loses its seat."""
MAX_TURNOVER = 256
"""The limit on a group's total admissions beyond its seats. It bounds the roster, which never shrinks."""
_MAX_SIGNATURE_SIZE = 80


class Registration(WireStruct, frozen=True):
    """An account's request to admit a key to a group.

    `proof` is a signature by that key. A live worker appends its transport key, and signs that too.
    """

    group: Annotated[int, msgspec.Meta(ge=0, lt=2**16)]
    public_key: Annotated[bytes, msgspec.Meta(max_length=256)]
    account: Annotated[bytes, msgspec.Meta(min_length=20, max_length=20)]
    proof: Annotated[bytes, msgspec.Meta(max_length=_MAX_SIGNATURE_SIZE + TRANSPORT_KEY_SIZE)]

    @classmethod
    def create(
        cls, domain: SigningDomain, key: PrivateKey, group: int, account: bytes, transport_key: bytes = b""
    ) -> Self:
        signature = key.sign(_encode_proof_message(domain, group, account, transport_key))
        return cls(group, key.public.data, account, signature + transport_key)

    def verify_key(self, domain: SigningDomain, scheme: SignatureScheme) -> PublicKey:
        """Return the registered key. Raises ProtocolViolation if the key or the proof is invalid."""
        key = scheme.load_public_key(self.public_key)
        signature, transport_key = self.proof, b""
        if len(signature) > _MAX_SIGNATURE_SIZE:  # a signature of a live run has more than 48 bytes
            signature, transport_key = signature[:-TRANSPORT_KEY_SIZE], signature[-TRANSPORT_KEY_SIZE:]
        if not key.verify(_encode_proof_message(domain, self.group, self.account, transport_key), signature):
            detail = "the registration is not signed by the key that it registers"
            raise ProtocolViolation("registration", detail)
        return replace(key, transport_key=transport_key)


def _encode_proof_message(domain: SigningDomain, group: int, account: bytes, transport_key: bytes) -> bytes:
    return encode(("register", domain.run_id, group, account + transport_key))


class Member(NamedTuple):
    name: str
    group: int
    key: PublicKey

    def to_admission(self) -> Admission:
        return Admission(self.name, self.group, keccak(self.key.data))


@dataclass(frozen=True)
class WorkerRoster:
    """The workers at the start of a round."""

    capacity: Sequence[int]
    """The number of seats of each group."""
    is_open: bool
    """Whether new workers may join."""
    members: Mapping[str, Member] = field(default_factory=dict)
    """Every worker ever admitted, in order of admission."""
    keys: Mapping[str, PublicKey] = field(default_factory=dict)
    active: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The members that are not silenced, by group."""
    silenced: Mapping[str, int] = field(default_factory=dict)
    """By worker, the round whose record silenced it."""
    absence_counts: Mapping[str, int] = field(default_factory=dict)
    """By worker, the number of consecutive reports of its group that lack its result, if not 0."""
    deferred_silencings: Sequence[str] = ()
    """The workers whose silencing did not fit into a record yet, the oldest first."""

    def get_seated_workers(self, group: int) -> Sequence[str]:
        active = self.active.get(group, ())
        if not self.absence_counts:
            return active
        return [name for name in active if self.absence_counts.get(name, 0) < MAX_ABSENCES]

    def count_free_seats(self, group: int, present_workers: Iterable[str] = ()) -> int:
        """Count the seats left if `present_workers` are seated too. Sending a result reclaims a seat."""
        return self.capacity[group - 1] - len({*self.get_seated_workers(group), *present_workers})

    def can_seat(self, group: int, present_workers: Iterable[str]) -> bool:
        """Return whether these active workers of `group` all get a seat."""
        has_seat_for_all = len(self.active.get(group, ())) <= self.capacity[group - 1]
        return has_seat_for_all or self.count_free_seats(group, present_workers) >= 0

    def has_key(self, public_key: bytes) -> bool:
        return any(key.data == public_key for key in self.keys.values())

    def select_new_members(self, applicants: Iterable[tuple[int, PublicKey]]) -> list[Member]:
        """Select and name the applicants (pairs of group and key) that get a seat."""
        selected: list[Member] = []
        for group, key in applicants:
            selected_count = sum(member.group == group for member in selected)
            member_count = sum(member.group == group for member in self.members.values())
            admission_number = member_count + selected_count + 1
            is_duplicate = self.has_key(key.data) or any(member.key == key for member in selected)
            has_seat = (
                self.count_free_seats(group) > selected_count
                and admission_number <= self.capacity[group - 1] + MAX_TURNOVER
            )
            if has_seat and not is_duplicate:
                selected.append(Member(name_worker(group, admission_number), group, key))
        return selected

    def admit_members(self, new_members: Sequence[Member]) -> Self:
        if not new_members:
            return self
        members = {**self.members, **{member.name: member for member in new_members}}
        keys = {name: member.key for name, member in members.items()}
        return replace(self, members=members, keys=keys)._rebuild_active_lists()

    def silence_workers(self, names: Sequence[str], round_number: int) -> Self:
        if not names:
            return self
        absence_counts = {name: count for name, count in self.absence_counts.items() if name not in names}
        silenced = {**self.silenced, **dict.fromkeys(names, round_number)}
        return replace(self, silenced=silenced, absence_counts=absence_counts)._rebuild_active_lists()

    def defer_silencings(self, names: Sequence[str]) -> Self:
        return replace(self, deferred_silencings=names) if names or self.deferred_silencings else self

    def record_attendance(self, group: int, present_workers: Collection[str]) -> Self:
        """Update the absence counts, given the workers whose results are in the report of `group`."""
        active = self.active.get(group, ())
        if len(present_workers) == len(active) and not self.absence_counts:
            return self
        counts = {name: count for name, count in self.absence_counts.items() if name not in present_workers}
        counts.update({name: counts.get(name, 0) + 1 for name in active if name not in present_workers})
        return replace(self, absence_counts=counts)

    def _rebuild_active_lists(self) -> Self:
        active: dict[int, list[str]] = {}
        for name, member in self.members.items():
            if name not in self.silenced:
                active.setdefault(member.group, []).append(name)
        return replace(self, active=active)
