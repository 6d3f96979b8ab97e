"""A libsecp256k1 back end for eth-keys, whose pure-Python default takes 5 ms to recover a public key."""

from typing import override

import eth_keys.backends
from btclib_secp256k1 import dsa, keys, recovery
from eth_keys.backends.base import BaseECCBackend
from eth_keys.datatypes import BaseSignature, NonRecoverableSignature, PrivateKey, PublicKey, Signature
from eth_keys.exceptions import BadSignature

_UNCOMPRESSED_PREFIX = b"\x04"  # SEC 1; eth-keys stores public keys without it


class Secp256k1Backend(BaseECCBackend):
    @override
    def ecdsa_sign(self, msg_hash: bytes, private_key: PrivateKey) -> Signature:
        signature, parity = recovery.sign(msg_hash, private_key.to_bytes())
        return Signature(signature + bytes([parity]), backend=self)

    @override
    def ecdsa_sign_non_recoverable(self, msg_hash: bytes, private_key: PrivateKey) -> NonRecoverableSignature:
        signature = dsa.sign(msg_hash, private_key.to_bytes(), compact=True)
        return NonRecoverableSignature(signature, backend=self)

    @override
    def ecdsa_verify(self, msg_hash: bytes, signature: BaseSignature, public_key: PublicKey) -> bool:
        point = _UNCOMPRESSED_PREFIX + public_key.to_bytes()
        try:
            # eth-keys accepts a high s. py-evm applies EIP-2 separately.
            return dsa.verify(msg_hash, point, signature.to_bytes()[:64], normalize=True, compact=True)
        except ValueError:
            return False

    @override
    def ecdsa_recover(self, msg_hash: bytes, signature: Signature) -> PublicKey:
        try:
            point = recovery.recover(msg_hash, signature.to_bytes()[:64], signature.v, compressed=False)
        except ValueError as error:
            raise BadSignature(str(error)) from error
        return PublicKey(point[1:], backend=self)

    @override
    def private_key_to_public_key(self, private_key: PrivateKey) -> PublicKey:
        return PublicKey(keys.pubkey_from_prvkey(private_key.to_bytes(), compressed=False)[1:], backend=self)

    @override
    def decompress_public_key_bytes(self, compressed_public_key_bytes: bytes) -> bytes:
        return keys.reserialize(compressed_public_key_bytes, compressed=False)[1:]

    @override
    def compress_public_key_bytes(self, uncompressed_public_key_bytes: bytes) -> bytes:
        return keys.reserialize(_UNCOMPRESSED_PREFIX + uncompressed_public_key_bytes)


def install_ecc_backend() -> None:
    """Make this back end the default of eth-keys, and so of py-evm, eth-account and eth-keyfile.

    py-evm accepts no back end argument. Setting ECC_BACKEND_CLASS would also affect child processes, which
    may be unable to import this package. A value that the user gives that variable still takes precedence.
    """
    eth_keys.backends.get_default_backend_class = lambda: f"{__name__}.{Secp256k1Backend.__name__}"
