"""The message envelope: format version, run id, kind, round, sender, payload, and a signature over all six.

What is signed is the SHA-256 of those six fields, because secp256k1's keccak is four times as slow.
A vote's signature covers the words that the contract hashes instead. There the chain id, the contract
address and the run id identify the run, and the signer's address identifies the sender.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec

from dcm.errors import ProtocolViolation
from dcm.messages.keys import PrivateKey, PublicKey
from dcm.messages.serialization import Count, Digest, WireStruct, decode, encode
from dcm.storage.run_directory import CURRENT_FORMAT

ENVELOPE_VERSION = 1
MAX_ENVELOPE_OVERHEAD = 512
"""An upper bound on the bytes that an envelope adds to its payload."""

NodeName = Annotated[str, msgspec.Meta(max_length=64)]


class MessageKind(IntEnum):
    CALL = 1  # aggregator to worker: the last certified record, and a request for the next result
    RESULT = 2  # worker to aggregator
    REPORT = 3
    PREPARE = 4
    COMMIT = 5
    VIEW_CHANGE = 6
    NEW_VIEW = 7
    FETCH = 8  # a request for missing reports or decisions
    DECIDED = 9  # certified records, for an aggregator that is behind
    ESTIMATE = 10  # worker to worker
    CLOSE = 11  # aggregator to worker: the final record
    RELAY = 12  # the votes of a view in which the sender saw two digests
    SAMPLE = 13  # source to aggregator: a stream's input for one round, or its end marker


ENCODED_VOTE_PHASES = {
    kind: len(kind.name).to_bytes(32) + kind.name.encode().ljust(32, b"\0")
    for kind in (MessageKind.PREPARE, MessageKind.COMMIT)
}
"""The name of each voting phase as an ABI-encoded string."""


class SigningDomain(WireStruct, frozen=True):
    """The values that bind a signature to one run."""

    run_id: Digest
    chain_id: Count
    contract: Annotated[bytes, msgspec.Meta(min_length=20, max_length=20)]


class Message(NamedTuple):
    kind: MessageKind
    round: int
    sender: str
    payload: bytes


class SignedMessage(NamedTuple):
    """A message with its signature. `raw` is the encoded envelope, exactly as it was received."""

    kind: MessageKind
    round: int
    sender: str
    payload: bytes
    signature: bytes
    raw: bytes


class VotePayload(WireStruct, frozen=True):
    view: Count
    digest: Digest


@lru_cache(maxsize=16)
def decode_vote(payload: bytes) -> VotePayload:
    """It is cached because the votes of a fault-free round all have one payload."""
    return decode(payload, VotePayload)


@lru_cache(maxsize=16)
def _encode_vote(prefix: bytes, kind: MessageKind, round_number: int, view: int, digest: bytes) -> bytes:
    return prefix + round_number.to_bytes(32) + view.to_bytes(32) + digest + ENCODED_VOTE_PHASES[kind]


class SenderKeys(dict[str, PublicKey]):
    """Keys by sender. `find_key(message)` returns the key, if any, that the message proves for its sender."""

    def __init__(
        self, keys: Mapping[str, PublicKey], find_key: Callable[[SignedMessage], PublicKey | None]
    ) -> None:
        super().__init__(keys)
        self.find_key = find_key


class _Content(WireStruct, frozen=True):
    version: int
    run_id: Digest
    kind: MessageKind
    round: Count
    sender: NodeName
    payload: bytes


class _Envelope(WireStruct, frozen=True):
    content: bytes
    signature: Annotated[bytes, msgspec.Meta(max_length=80)]


def decode_unverified(raw: bytes) -> SignedMessage:
    """Decode an envelope without checking its version, run id or signature."""
    envelope = decode(raw, _Envelope)
    return _to_signed_message(decode(envelope.content, _Content), envelope, raw)


def _to_signed_message(content: _Content, envelope: _Envelope, raw: bytes) -> SignedMessage:
    return SignedMessage(
        content.kind, content.round, content.sender, content.payload, envelope.signature, raw
    )


class EnvelopeCodec:
    """Signs and verifies the envelopes of one run.

    It caches verified signatures in two generations of `cache_size` message bytes each, so that a message
    that arrives again, alone or nested in another message, is not verified again.
    """

    stored_format: ClassVar[int] = CURRENT_FORMAT

    def __init__(self, domain: SigningDomain, cache_size: int = 2**20) -> None:
        self.domain = domain
        self.cache_size = cache_size
        self._is_verifying = True
        self._cache: dict[Hashable, Any] = {}
        self._cached_bytes = 0
        self._previous_cache: dict[Hashable, Any] = {}
        encoded_domain = self._encode_domain(domain)
        self._vote_prefix = (4 * 32 + len(encoded_domain)).to_bytes(32) + encoded_domain

    @staticmethod
    def _encode_domain(domain: SigningDomain) -> bytes:
        return domain.chain_id.to_bytes(32) + domain.contract.rjust(32, b"\0") + domain.run_id

    @staticmethod
    def _digest_content(content: bytes) -> bytes:
        return hashlib.sha256(content).digest()

    @contextmanager
    def skip_verification(self) -> Iterator[None]:
        """Skip signature checks, to reload messages that a node verified before it stored them."""
        self._is_verifying = False
        try:
            yield
        finally:
            self._is_verifying = True

    def sign_message(self, message: Message, key: PrivateKey) -> bytes:
        return encode(self._create_envelope(message, key))

    def sign_and_verify(self, message: Message, key: PrivateKey) -> SignedMessage:
        """Sign, then verify and cache the signature for all recipients that share this codec."""
        envelope = self._create_envelope(message, key)
        signed_message = tuple.__new__(SignedMessage, (*message, envelope.signature, encode(envelope)))
        self._verify_signature(signed_message, envelope.content, key.public)
        return signed_message

    def verify_message(self, raw: bytes, keys: Mapping[str, PublicKey]) -> SignedMessage:
        """Decode `raw`. Raises ProtocolViolation unless its sender's key in `keys` signed it for this run."""
        if cached := self._cache.get(raw) or self._previous_cache.get(raw):
            message: SignedMessage = cached[0]
            if (key := keys.get(message.sender)) and key.data == cached[1]:
                return message
        envelope = decode(raw, _Envelope)
        content = decode(envelope.content, _Content)
        sender = content.sender
        if content.version != ENVELOPE_VERSION or content.run_id != self.domain.run_id:
            raise ProtocolViolation("run", "the message belongs to another run or format", sender)
        message, key = _to_signed_message(content, envelope, raw), keys.get(sender)
        if key is None and isinstance(keys, SenderKeys):
            key = keys.find_key(message)
        if key is None:
            raise ProtocolViolation("membership", f"{sender!r} has no key in this run", sender)
        if self._is_verifying:
            self._verify_signature(message, envelope.content, key)
        return message

    def encode_vote(self, kind: MessageKind, round_number: int, vote: VotePayload) -> bytes:
        """abi.encode(phase, chain id, contract, run id, round, view, digest). The phase is the tail."""
        return _encode_vote(self._vote_prefix, kind, round_number, vote.view, vote.digest)

    def verify_vote(
        self, key: PublicKey, kind: MessageKind, round_number: int, vote: VotePayload, signature: bytes
    ) -> bool:
        cache_key = (key.data, kind, round_number, vote, signature)
        if cache_key in self._cache or cache_key in self._previous_cache:
            return True
        if is_valid := key.verify(self.encode_vote(kind, round_number, vote), signature):
            self._add_to_cache(cache_key, True, 0)
        return is_valid

    def _create_envelope(self, message: Message, key: PrivateKey) -> _Envelope:
        content = encode(_Content(ENVELOPE_VERSION, self.domain.run_id, *message))
        if message.kind not in ENCODED_VOTE_PHASES:
            return _Envelope(content, key.sign(self._digest_content(content)))
        encoded_vote = self.encode_vote(message.kind, message.round, decode_vote(message.payload))
        return _Envelope(content, key.sign(encoded_vote))

    def _verify_signature(self, message: SignedMessage, content: bytes, key: PublicKey) -> None:
        if message.kind in ENCODED_VOTE_PHASES:
            vote = decode_vote(message.payload)
            is_valid = self.verify_vote(key, message.kind, message.round, vote, message.signature)
        else:
            is_valid = key.verify(self._digest_content(content), message.signature)
        if not is_valid:
            sender = message.sender
            raise ProtocolViolation("signature", f"the signature of {sender} does not verify", sender)
        self._add_to_cache(message.raw, (message, key.data), len(message.raw))

    def _add_to_cache(self, cache_key: Hashable, value: Any, size: int) -> None:
        self._cached_bytes += size + MAX_ENVELOPE_OVERHEAD
        if self._cached_bytes > self.cache_size:
            self._previous_cache, self._cache, self._cached_bytes = self._cache, {}, 0
        self._cache[cache_key] = value
