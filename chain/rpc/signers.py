"""The two ways to sign a transaction: with a key in this process, or by the node or its provider."""

from typing import Protocol

from chain.rpc.account import Account
from chain.rpc.eth_api import EthApi, TransactionRequest


class Signer(Protocol):
    address: bytes

    def send_transaction(self, api: EthApi, request: TransactionRequest) -> bytes:
        """Sign and send `request`, and return its hash."""


class KeySigner:
    def __init__(self, private_key: bytes) -> None:
        self._account = Account(private_key)
        self.address = self._account.address

    def send_transaction(self, api: EthApi, request: TransactionRequest) -> bytes:
        return api.send_raw_transaction(self._account.sign_transaction(api.chain_id, *request))


class ProviderSigner:
    """An account that the node has unlocked, or for which a web3.py middleware signs."""

    def __init__(self, address: bytes) -> None:
        self.address = address

    def send_transaction(self, api: EthApi, request: TransactionRequest) -> bytes:
        return api.send_unsigned_transaction(self.address, request)
