"""Signature schemes. Libraries do the signing and verification; private keys use the system's randomness."""

import hashlib
import os
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Protocol

from btclib_secp256k1 import keys as secp256k1_keys
from btclib_secp256k1 import recovery
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import dsa, ed25519
from eth_hash import auto

from dcm.errors import ProtocolViolation

TRANSPORT_KEY_SIZE = 32

keccak = lru_cache(maxsize=32)(auto.keccak)
"""Ethereum's hash function. It is cached because each record and vote is hashed many times in its round."""


@dataclass(frozen=True, slots=True)
class PublicKey:
    """`data` is the encoded key. `verify(message, signature)` returns whether the signature is valid."""

    data: bytes
    verify: Callable[[bytes, bytes], bool] = field(compare=False, repr=False)
    transport_key: bytes = field(default=b"", compare=False, repr=False)
    """The Curve25519 key that this key has signed as its own, if that is known."""


@dataclass(frozen=True, slots=True)
class PrivateKey:
    public: PublicKey
    sign: Callable[[bytes], bytes] = field(repr=False)
    secret: bytes = field(default=b"", repr=False)
    """The argument of `SignatureScheme.load_private_key`."""


class SignatureScheme(Protocol):
    public_key_size: int

    def generate_key(self) -> PrivateKey: ...

    def load_private_key(self, secret: bytes) -> PrivateKey:
        """Raises ValueError if `secret` is not a valid private key."""

    def load_public_key(self, data: bytes) -> PublicKey:
        """Raises ProtocolViolation if `data` is not a valid public key."""


def _wrap_verifier(verify_or_raise: Callable[..., None], *options: Any) -> Callable[[bytes, bytes], bool]:
    """Adapt a `verify` method of the cryptography package to `PublicKey.verify`."""

    def verify_signature(message: bytes, signature: bytes) -> bool:
        try:
            verify_or_raise(signature, message, *options)
        except InvalidSignature:
            return False
        return True

    return verify_signature


@cache
def derive_dsa_parameters() -> tuple[int, int, int]:
    """Return the (p, q, g) that all consortia use.

    They are derived from two labels, so nobody, not even a deployer, can have chosen weak ones: q is the
    first prime from its label's hash on, and p is the first prime 2kq + 1 from its label's hash on.
    """

    def hash_label(label: bytes, bit_count: int) -> int:
        return int.from_bytes(hashlib.shake_256(label).digest(bit_count // 8)) | 1 << bit_count - 1

    q = hash_label(b"dcm dsa q", 256) + 62
    k = hash_label(b"dcm dsa p", 2048) // (2 * q) + 193
    p = 2 * k * q + 1
    return p, q, pow(2, 2 * k, p)


class DsaScheme:
    """DSA-2048/256 with SHA-256, the paper's scheme. A public key is y in 256 big-endian bytes."""

    public_key_size = 256

    def __init__(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DSA is deprecated")
            self._numbers = dsa.DSAParameterNumbers(*derive_dsa_parameters())
            self._public_numbers, self._private_numbers = dsa.DSAPublicNumbers, dsa.DSAPrivateNumbers
        self._parameters = self._numbers.parameters()

    def generate_key(self) -> PrivateKey:
        return self._wrap_private_key(self._parameters.generate_private_key())

    def load_private_key(self, secret: bytes) -> PrivateKey:
        x = int.from_bytes(secret)
        public_numbers = self._public_numbers(pow(self._numbers.g, x, self._numbers.p), self._numbers)
        return self._wrap_private_key(self._private_numbers(x, public_numbers).private_key())

    def load_public_key(self, data: bytes) -> PublicKey:
        y, p = int.from_bytes(data), self._numbers.p
        # cryptography accepts any y. For y = 1, or outside the subgroup, signatures can be forged.
        if len(data) != 256 or not 1 < y < p or pow(y, self._numbers.q, p) != 1:
            raise ProtocolViolation("key", "the public key is not in the DSA group")
        return self._create_public_key(y)

    def _wrap_private_key(self, key: dsa.DSAPrivateKey) -> PrivateKey:
        numbers, sha256 = key.private_numbers(), hashes.SHA256()
        public_key = self._create_public_key(numbers.public_numbers.y)
        return PrivateKey(public_key, lambda message: key.sign(message, sha256), numbers.x.to_bytes(32))

    def _create_public_key(self, y: int) -> PublicKey:
        key = self._public_numbers(y, self._numbers).public_key()
        return PublicKey(y.to_bytes(256), _wrap_verifier(key.verify, hashes.SHA256()))


class Ed25519Scheme:
    public_key_size = 32

    def generate_key(self) -> PrivateKey:
        return self.load_private_key(os.urandom(32))

    def load_private_key(self, secret: bytes) -> PrivateKey:
        key = ed25519.Ed25519PrivateKey.from_private_bytes(secret)
        return PrivateKey(self.load_public_key(key.public_key().public_bytes_raw()), key.sign, secret)

    def load_public_key(self, data: bytes) -> PublicKey:
        if len(data) != 32:
            raise ProtocolViolation("key", f"an Ed25519 public key has 32 bytes, not {len(data)}")
        return PublicKey(data, _wrap_verifier(ed25519.Ed25519PublicKey.from_public_bytes(data).verify))


@lru_cache(maxsize=256)
def _compute_address(uncompressed_point: bytes) -> bytes:
    return keccak(uncompressed_point[1:])[12:]


class Secp256k1Scheme:
    """The aggregators' scheme, which `ecrecover` verifies. A public key is an address, a signature r‖s‖v."""

    HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0
    public_key_size = 20

    def generate_key(self) -> PrivateKey:
        return self.load_private_key(os.urandom(32))  # out of range with probability 2^-128

    def load_private_key(self, secret: bytes) -> PrivateKey:
        point = secp256k1_keys.pubkey_from_prvkey(secret, compressed=False)

        def sign_message(message: bytes) -> bytes:
            # The library's self-check triples the signing time, and every recipient verifies the signature.
            signature, recovery_id = recovery.sign(keccak(message), secret, verify=False)
            return signature + bytes([recovery_id + 27])

        return PrivateKey(self.load_public_key(_compute_address(point)), sign_message, secret)

    def load_public_key(self, data: bytes) -> PublicKey:
        def verify_signature(message: bytes, signature: bytes) -> bool:
            # The contract's own conditions: a vote that it would reject must never enter a certificate.
            if len(signature) != 65 or signature[64] not in (27, 28):
                return False
            if int.from_bytes(signature[32:64]) > self.HALF_ORDER:
                return False
            try:
                point = recovery.recover(
                    keccak(message), signature[:64], signature[64] - 27, compressed=False
                )
            except ValueError:
                return False
            return _compute_address(point) == data

        if len(data) != 20:
            raise ProtocolViolation("key", f"an address has 20 bytes, not {len(data)}")
        return PublicKey(data, verify_signature)


class ChecksumScheme:
    """A CRC instead of a signature. It detects corrupted messages, but not forged ones."""

    public_key_size = 20

    @staticmethod
    def _compute_checksum(message: bytes) -> bytes:
        return zlib.crc32(message).to_bytes(4)

    def generate_key(self) -> PrivateKey:
        return self.load_private_key(os.urandom(20))

    def load_private_key(self, secret: bytes) -> PrivateKey:
        return PrivateKey(self.load_public_key(secret), self._compute_checksum, secret)

    def load_public_key(self, data: bytes) -> PublicKey:
        return PublicKey(data, lambda message, signature: signature == self._compute_checksum(message))


def create_schemes(signature: str) -> tuple[SignatureScheme, SignatureScheme]:
    """Return the workers' scheme and the aggregators' scheme for a scenario's `signature` setting."""
    if signature == "none":
        return ChecksumScheme(), ChecksumScheme()
    return DsaScheme() if signature == "dsa" else Ed25519Scheme(), Secp256k1Scheme()
