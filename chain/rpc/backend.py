"""The back end for any Ethereum node, over JSON-RPC."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from chain.backend import Block, DeployedContract, Log
from chain.recursion_limit import preserve_recursion_limit
from chain.retries import generate_attempts
from chain.rpc.account import compute_contract_address
from chain.rpc.connection import Connection
from chain.rpc.deployment_search import find_deployment_block, get_creation_code
from chain.rpc.eth_api import EthApi
from chain.rpc.http_connection import HttpConnection
from chain.rpc.signers import KeySigner, Signer
from chain.rpc.transaction_sender import MinedTransaction, TransactionSender, read_max_gas_price
from chain.types import ChainError

if TYPE_CHECKING:
    from web3 import Web3

DEFAULT_TIMEOUT = 60.0  # seconds


class RpcChain:
    """A `Backend`, read-only without `key`. It connects on first use. Not thread-safe.

    `patience` is the timeout in seconds for retrying a request, and for confirming a transaction.
    """

    def __init__(
        self, url: str | Connection, key: bytes | Signer | None = None, patience: float = DEFAULT_TIMEOUT
    ) -> None:
        self._connection = HttpConnection(url, timeout=patience) if isinstance(url, str) else url
        self._api = EthApi(self._connection)
        signer = KeySigner(key) if isinstance(key, bytes) else key
        self.account = signer.address if signer else bytes(20)
        self._sender = TransactionSender(self._api, signer, read_max_gas_price()) if signer else None
        self.lag_timeout = self._connection.lag_timeout
        self.is_shared = self._connection.is_in_process
        """Whether the caller may use the same chain object, which rules out background threads."""

    def __repr__(self) -> str:
        return f"<RpcChain {self._connection.name}>"

    @property
    def chain_id(self) -> int:
        return self._api.chain_id

    @cached_property
    def web3(self) -> Web3:
        """A web3.py connection to the same node, with the same retries. It has no access to the key."""
        with preserve_recursion_limit():  # Deferred: importing web3 takes longer than a short run.
            from chain.rpc.web3_provider import create_web3

        return create_web3(self._connection)

    def deploy_contract(self, creation_code: bytes) -> DeployedContract:
        mined = self._execute_transaction(b"", creation_code)
        return DeployedContract(compute_contract_address(self.account, mined.nonce), mined.block_number)

    def send_transaction(self, to: bytes, data: bytes, value: int = 0) -> None:
        # A transaction to an address without code succeeds without effect.
        self._require_contract(to)
        self._execute_transaction(to, data, value)
        self._require_contract(to)

    def call_contract(self, to: bytes, data: bytes) -> bytes:
        return self._api.call_contract(self.account, to, data)

    def get_logs(
        self, address: bytes, topics: Sequence[bytes], from_block: int = 0, to_block: int | None = None
    ) -> Iterator[Log]:
        if to_block is None:
            to_block = self._api.get_block_number()
        return self._api.get_logs(address, topics, from_block, to_block)

    def get_block(self, number: int | None = None) -> Block | None:
        return self._api.get_block(number)

    def find_deployment_block(self, address: bytes) -> int | None:
        return find_deployment_block(self._api, address)

    def get_creation_code(self, address: bytes, block_number: int) -> bytes | None:
        return get_creation_code(self._api, address, block_number)

    def get_balance(self, address: bytes) -> int:
        return self._api.get_balance(address)

    def get_gas_used(self, transaction_hash: bytes) -> int:
        for _ in generate_attempts(self.lag_timeout):
            if receipt := self._api.get_receipt(transaction_hash):
                return receipt.gas_used
        raise ChainError(
            f"{self._connection.name} has no receipt for 0x{transaction_hash.hex()}: "
            "use a node that keeps old receipts"
        )

    def close(self) -> None:
        """Discard the private key and close the connection. The chain remains readable."""
        self._sender = None
        self._connection.close()

    def _require_contract(self, address: bytes) -> None:
        if not any(self._api.get_code(address) for _ in generate_attempts(self.lag_timeout)):
            raise ChainError(f"{self._connection.name} has no contract at 0x{address.hex()}")

    def _execute_transaction(self, to: bytes, data: bytes, value: int = 0) -> MinedTransaction:
        if self._sender is None:
            raise ChainError("the chain is read-only: it was closed, or opened without a key")
        return self._sender.execute_transaction(to, data, value)
