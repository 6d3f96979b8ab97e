import eth_abi
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SigningDomain, VotePayload
from dcm.messages.keys import Ed25519Scheme, Secp256k1Scheme
from dcm.messages.serialization import encode

DOMAIN = SigningDomain(b"r" * 32, 1337, b"c" * 20)
WORKER_KEY, AGGREGATOR_KEY = Ed25519Scheme().generate_key(), Secp256k1Scheme().generate_key()
PUBLIC_KEYS = {"w1.1": WORKER_KEY.public, "w1.2": WORKER_KEY.public, "a1": AGGREGATOR_KEY.public}
RESULT = Message(MessageKind.RESULT, 7, "w1.1", b"step")
VOTE = Message(MessageKind.COMMIT, 7, "a1", encode(VotePayload(2, b"d" * 32)))
RAW_RESULT = EnvelopeCodec(DOMAIN).sign_message(RESULT, WORKER_KEY)
RAW_VOTE = EnvelopeCodec(DOMAIN).sign_message(VOTE, AGGREGATOR_KEY)
MSGPACK_VALUES = st.recursive(
    st.integers(-1, 2**64 - 1) | st.binary(max_size=40) | st.text(max_size=5) | st.none() | st.floats(),
    lambda inner: st.lists(inner, max_size=7) | inner.map(encode),
)


def assert_rejected(raw):
    with pytest.raises(ProtocolViolation):
        EnvelopeCodec(DOMAIN).verify_message(raw, PUBLIC_KEYS)


def test_verifying_returns_the_signed_message():
    for message, raw in ((RESULT, RAW_RESULT), (VOTE, RAW_VOTE)):
        verified = EnvelopeCodec(DOMAIN).verify_message(raw, PUBLIC_KEYS)
        assert (verified[:4], verified.raw) == (message, raw)


@pytest.mark.parametrize("raw", [RAW_RESULT, RAW_VOTE], ids=["result", "vote"])
def test_every_bit_flip_is_rejected(raw):
    for bit_index in range(8 * len(raw)):
        corrupted = bytearray(raw)
        corrupted[bit_index // 8] ^= 1 << bit_index % 8
        assert_rejected(bytes(corrupted))


@pytest.mark.parametrize(
    ("field_index", "value"), [(0, 2), (2, MessageKind.ESTIMATE), (3, 8), (4, "w1.2"), (5, b"stop")]
)
def test_signature_covers_every_field(field_index, value):
    content, signature = msgspec.msgpack.decode(RAW_RESULT)
    fields = msgspec.msgpack.decode(content)
    fields[field_index] = value
    assert_rejected(encode([encode(fields), signature]))


@pytest.mark.parametrize(("message", "key"), [(RESULT, WORKER_KEY), (VOTE, AGGREGATOR_KEY)])
def test_message_of_another_run_is_rejected_even_with_its_run_id_replaced(message, key):
    raw = EnvelopeCodec(SigningDomain(b"R" * 32, 1337, b"C" * 20)).sign_message(message, key)
    assert_rejected(raw)
    assert_rejected(raw.replace(b"R" * 32, b"r" * 32))


def test_cached_signature_is_not_valid_for_another_key():
    codec = EnvelopeCodec(DOMAIN)
    codec.verify_message(RAW_RESULT, PUBLIC_KEYS)
    with pytest.raises(ProtocolViolation, match="does not verify"):
        codec.verify_message(RAW_RESULT, {"w1.1": Ed25519Scheme().generate_key().public})


@pytest.mark.parametrize("kind", [MessageKind.PREPARE, MessageKind.COMMIT])
def test_vote_encoding_matches_the_contract(kind):
    types = ["string", "uint256", "address", "bytes32", "uint64", "uint64", "bytes32"]
    expected = eth_abi.encode(types, [kind.name, 1337, b"c" * 20, b"r" * 32, 7, 2, b"d" * 32])
    assert EnvelopeCodec(DOMAIN).encode_vote(kind, 7, VotePayload(2, b"d" * 32)) == expected


@given(st.binary(max_size=200) | MSGPACK_VALUES.map(encode))
def test_arbitrary_bytes_are_rejected(raw):
    assert_rejected(raw)


@pytest.mark.parametrize(
    "raw",
    [b"\x92\xc6\xff\xff\xff\xff", b"\xdd\xff\xff\xff\xff", b"\x91" * 10**6],
    ids=["bytes-length", "array-length", "nesting"],
)
def test_huge_lengths_and_deep_nesting_are_rejected(raw):
    assert_rejected(raw)
