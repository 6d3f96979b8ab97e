"""Fixed-point numbers modulo 2^512, and pairwise masks that cancel exactly in the sum over all sites.

This is the secure aggregation of Bonawitz et al. (CCS 2017), without recovery from dropouts.
"""

import hashlib
import hmac
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from dcm.messages.serialization import encode

ENTRY_SIZE = 64
MODULUS = 1 << 8 * ENTRY_SIZE
FRACTION_BITS = 256
ONE = 1 << FRACTION_BITS
MAX_MAGNITUDE = 2.0**200
"""The limit on a site's entry. It leaves room for the sum, and makes a total with a wrong mask evident."""
KEY_SIZE = 32

_LIMB_BITS = 32


def encode_fixed(value: float) -> int:
    """Exact down to a magnitude of 2^-204. Raises OverflowError above MAX_MAGNITUDE, and for NaN."""
    if not abs(value) <= MAX_MAGNITUDE:
        raise OverflowError(f"{value} exceeds {MAX_MAGNITUDE:g}")
    return int(math.ldexp(value, FRACTION_BITS))


def decode_fixed(entry: int) -> float:
    """Python rounds the quotient of two integers correctly, on every machine."""
    return entry / ONE


def add_payload(totals: Sequence[int], payload: bytes) -> tuple[int, ...]:
    """Add a masked payload. Each total stays in the signed range of the modulus."""
    entries = (
        int.from_bytes(payload[start : start + ENTRY_SIZE], "little")
        for start in range(0, len(payload), ENTRY_SIZE)
    )
    half = MODULUS // 2
    return tuple(
        (total + entry + half) % MODULUS - half for total, entry in zip(totals, entries, strict=True)
    )


def compute_commitment(salt: bytes, run_id: bytes, content: bytes) -> bytes:
    commitment = hmac.new(salt, run_id, "sha256")
    commitment.update(content)
    return commitment.digest()


def derive_private_key(salt: bytes, run_id: bytes, site: str) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(_derive_key(salt, b"dcm site key" + run_id + site.encode()))


@lru_cache(maxsize=256)  # in the simulator, every site checks every key
def is_valid_public_key(public_key: bytes) -> bool:
    """A point of low order gives every peer the shared secret 0, which `exchange` rejects."""
    try:
        X25519PrivateKey.from_private_bytes(bytes(KEY_SIZE)).exchange(
            X25519PublicKey.from_public_bytes(public_key)
        )
    except ValueError:
        return False
    return True


def _derive_key(secret: bytes, context: bytes) -> bytes:
    return HKDF(SHA256(), KEY_SIZE, salt=None, info=context).derive(secret)


class Masker:
    """A site's shared secrets. It adds the mask of each peer with a later name, and subtracts the others.

    Each secret includes the pair's names. Otherwise a peer that copied another's public key would make two
    masks equal, and they could cancel in this site's payload.
    """

    def __init__(self, site: str, private_key: X25519PrivateKey, public_keys: Mapping[str, bytes]) -> None:
        self._secrets = [
            (
                private_key.exchange(X25519PublicKey.from_public_bytes(key)) + encode(sorted([site, peer])),
                np.add if site < peer else np.subtract,
            )
            for peer, key in public_keys.items()
            if peer != site
        ]

    def mask_entries(self, entries: Sequence[int], context: bytes) -> bytes:
        """Two different `entries` must never share a `context`: the payloads would reveal the difference."""
        # The masks are summed as 32-bit limbs without carries: one numpy operation for each peer.
        limbs = np.zeros(len(entries) * ENTRY_SIZE * 8 // _LIMB_BITS, np.int64)
        for secret, operation in self._secrets:
            stream = hashlib.shake_256(_derive_key(secret, context)).digest(len(entries) * ENTRY_SIZE)
            operation(limbs, np.frombuffer(stream, "<u4"), out=limbs)
        masks = map(_join_limbs, limbs.reshape(len(entries), -1).tolist())
        return b"".join(
            ((entry + mask) % MODULUS).to_bytes(ENTRY_SIZE, "little")
            for entry, mask in zip(entries, masks, strict=True)
        )


def _join_limbs(limbs: Iterable[int]) -> int:
    return sum(limb << _LIMB_BITS * index for index, limb in enumerate(limbs))
