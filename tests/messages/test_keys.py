import hashlib

import pytest
from Crypto.Hash import SHA256
from Crypto.PublicKey import DSA
from Crypto.Signature import DSS, eddsa
from Crypto.Util.number import isPrime
from eth_keys import KeyAPI
from eth_keys.backends import NativeECCBackend
from eth_keys.constants import SECPK1_N
from eth_utils import keccak
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dcm.errors import ProtocolViolation
from dcm.messages.keys import DsaScheme, Ed25519Scheme, Secp256k1Scheme, derive_dsa_parameters

# eth-keys' default back end may be libsecp256k1 too. This one is pure Python, so it is an independent oracle.
REFERENCE_BACKEND = NativeECCBackend()


def recover_address(message, signature):
    reference_signature = KeyAPI.Signature(signature[:64] + bytes([signature[64] - 27]))
    return REFERENCE_BACKEND.ecdsa_recover(keccak(message), reference_signature).to_canonical_address()


@pytest.mark.parametrize("scheme_class", [DsaScheme, Ed25519Scheme, Secp256k1Scheme])
def test_signature_is_valid_only_for_its_key_and_message(scheme_class):
    scheme = scheme_class()
    key, other_key = scheme.generate_key(), scheme.generate_key()
    signature, public_key = key.sign(b"step"), scheme.load_public_key(key.public.data)
    assert public_key.verify(b"step", signature)
    assert not public_key.verify(b"stop", signature)
    assert not other_key.public.verify(b"step", signature)
    for malformed in (b"", signature[:-1], signature + b"\0", bytes(len(signature))):
        assert not public_key.verify(b"step", malformed)
    for index in range(len(signature)):
        corrupted = signature[:index] + bytes([signature[index] ^ 1]) + signature[index + 1 :]
        assert not public_key.verify(b"step", corrupted)


def test_other_libraries_accept_the_signatures():
    p, q, g = derive_dsa_parameters()
    key = DsaScheme().generate_key()
    verifier = DSS.new(DSA.construct((int.from_bytes(key.public.data), g, p, q)), "fips-186-3", "der")
    assert not verifier.verify(SHA256.new(b"step"), key.sign(b"step"))  # raises for an invalid signature
    key = Ed25519Scheme().generate_key()
    eddsa.new(eddsa.import_public_key(key.public.data), "rfc8032").verify(b"step", key.sign(b"step"))
    key = Secp256k1Scheme().generate_key()
    assert recover_address(b"step", key.sign(b"step")) == key.public.data


def test_dsa_parameters_are_the_first_primes_from_their_labels():
    p, q, g = derive_dsa_parameters()
    assert (p.bit_length(), q.bit_length(), pow(g, q, p), g > 1) == (2048, 256, 1, True)
    start = int.from_bytes(hashlib.shake_256(b"dcm dsa q").digest(32)) | 1 << 255
    assert list(filter(isPrime, range(start, q + 1))) == [q]
    start = int.from_bytes(hashlib.shake_256(b"dcm dsa p").digest(256)) | 1 << 2047
    assert list(filter(isPrime, range(start - start % (2 * q) + 1, p + 1, 2 * q))) == [p]


def test_dsa_key_outside_the_subgroup_is_rejected():
    p = derive_dsa_parameters()[0]
    for y in (0, 1, 2, p - 1, p, p + 1):
        with pytest.raises(ProtocolViolation, match="not in the DSA group"):
            DsaScheme().load_public_key(y.to_bytes(256))


@settings(max_examples=25)
@given(st.integers(1, SECPK1_N - 1), st.binary(max_size=300))
@example(1, b"")
@example(SECPK1_N - 1, b"vote")
def test_secp256k1_address_and_signature_equal_the_reference(secret_number, message):
    """RFC 6979 makes the signature deterministic, so the bytes must be equal."""
    secret = secret_number.to_bytes(32)
    key, reference_key = (
        Secp256k1Scheme().load_private_key(secret),
        KeyAPI.PrivateKey(secret, REFERENCE_BACKEND),
    )
    expected = REFERENCE_BACKEND.ecdsa_sign(keccak(message), reference_key)
    assert key.public.data == reference_key.public_key.to_canonical_address()
    assert key.sign(message) == expected.to_bytes()[:64] + bytes([expected.v + 27])
    assert key.public.verify(message, key.sign(message))


@pytest.mark.parametrize("secret", [bytes(32), SECPK1_N.to_bytes(32), b"\xff" * 32, b"\1" * 31, b"\1" * 33])
def test_invalid_secp256k1_secret_is_rejected(secret):
    with pytest.raises(ValueError, match="private key"):
        Secp256k1Scheme().load_private_key(secret)


def test_secp256k1_signature_with_values_out_of_range_is_rejected():
    key = Secp256k1Scheme().generate_key()
    signature = key.sign(b"vote")
    r, s, v = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64]), signature[64]
    # No curve point has the x coordinate 5.
    cases = [(invalid_r, s, v) for invalid_r in (0, 5, SECPK1_N, 2**256 - 1)]
    cases += [(r, 0, v), (r, SECPK1_N, v), (r, s, v - 27), (r, s, v + 2)]
    for r, s, v in cases:
        assert not key.public.verify(b"vote", r.to_bytes(32) + s.to_bytes(32) + bytes([v]))


def test_secp256k1_signature_with_high_s_is_rejected():
    assert Secp256k1Scheme.HALF_ORDER == SECPK1_N // 2
    key = Secp256k1Scheme().generate_key()
    signature = key.sign(b"vote")
    high_s = SECPK1_N - int.from_bytes(signature[32:64])
    malleated = signature[:32] + high_s.to_bytes(32) + bytes([55 - signature[64]])
    assert recover_address(b"vote", malleated) == key.public.data
    assert not key.public.verify(b"vote", malleated)
