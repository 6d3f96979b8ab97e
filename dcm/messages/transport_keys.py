"""The Curve25519 key that encrypts a node's connections, and its binding to the node's signing key."""

from dataclasses import dataclass, field, replace

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from dcm.errors import ProtocolViolation
from dcm.messages.keys import TRANSPORT_KEY_SIZE, PrivateKey, PublicKey
from dcm.messages.serialization import encode


@dataclass(frozen=True, slots=True)
class TransportKeyPair:
    public: bytes
    secret: bytes = field(repr=False)


def derive_transport_key(private_key: PrivateKey) -> TransportKeyPair:
    """The pair follows from the signing secret, so a node has one secret to store."""
    secret = HKDF(hashes.SHA256(), TRANSPORT_KEY_SIZE, None, b"dcm transport").derive(private_key.secret)
    public_key = X25519PrivateKey.from_private_bytes(secret).public_key()
    return TransportKeyPair(public_key.public_bytes_raw(), secret)


def create_binding(private_key: PrivateKey) -> bytes:
    """Return the public transport key, followed by its signature by `private_key`."""
    transport_key = derive_transport_key(private_key).public
    return transport_key + private_key.sign(_encode_binding_message(transport_key))


def verify_binding(public_key: PublicKey, binding: bytes) -> PublicKey:
    """Return `public_key` with its transport key. Raises ProtocolViolation unless it signed `binding`."""
    transport_key, signature = binding[:TRANSPORT_KEY_SIZE], binding[TRANSPORT_KEY_SIZE:]
    if not public_key.verify(_encode_binding_message(transport_key), signature):
        raise ProtocolViolation("key", "the transport key is not signed by the public key")
    return replace(public_key, transport_key=transport_key)


def _encode_binding_message(transport_key: bytes) -> bytes:
    return encode(("transport", transport_key))
