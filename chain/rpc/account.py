"""An Ethereum account: its address, its transaction signatures and the addresses of its contracts.

eth-account is not used, and serves only as the tests' reference. Importing it takes 0.3 s of CPU time, mostly
for py_ecc's pairing tables, which slowed a 5-round `dcm run` over JSON-RPC from 1.2 s to 1.5 s.
"""

# rlp has no type information.
# mypy: disable-error-code="import-untyped"

import rlp
from btclib_secp256k1 import keys, recovery
from eth_hash.auto import keccak

from chain.types import ChainError


class Account:
    def __init__(self, private_key: bytes) -> None:
        try:
            public_key = keys.pubkey_from_prvkey(private_key, compressed=False)
        except ValueError:
            raise ChainError("a private key must be 32 bytes, non-zero and below secp256k1's order") from None
        self._private_key = private_key
        self.address = keccak(public_key[1:])[-20:]

    def sign_transaction(
        self,
        chain_id: int,
        nonce: int,
        gas_price: int,
        gas_limit: int,
        to: bytes,
        data: bytes,
        value: int = 0,
    ) -> bytes:
        """Sign a legacy (EIP-155) transaction. Chains accept it with or without EIP-1559."""
        fields = [nonce, gas_price, gas_limit, to, value, data]
        signature, parity = recovery.sign(keccak(rlp.encode([*fields, chain_id, 0, 0])), self._private_key)
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        return bytes(rlp.encode([*fields, 35 + 2 * chain_id + parity, r, s]))


def compute_contract_address(deployer: bytes, nonce: int) -> bytes:
    return keccak(rlp.encode([deployer, nonce]))[-20:]
