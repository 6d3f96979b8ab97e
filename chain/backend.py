"""The interface between the client and an Ethereum chain. Standard JSON-RPC can implement all of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from chain.types import ChainError


class RevertError(ChainError):
    """The EVM reverted a transaction or call. `data` is the contract's encoded reason, or empty."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.data = data

    def __str__(self) -> str:
        return f"reverted with 0x{self.data[:100].hex()}"


class Log(NamedTuple):
    block_number: int
    transaction_hash: bytes
    topics: tuple[bytes, ...]
    data: bytes


class Block(NamedTuple):
    number: int
    hash: bytes
    timestamp: int


class DeployedContract(NamedTuple):
    address: bytes
    block_number: int


class Backend(Protocol):
    """A chain and an account on it. The back end chooses the nonce, gas limit and fee.

    `deploy_contract` and `send_transaction` return once a receipt confirms success. They and `call_contract`
    raise `RevertError` if the contract reverts, and `ChainError` if the chain rejects the request.
    """

    @property
    def chain_id(self) -> int: ...

    @property
    def lag_timeout(self) -> float:
        """Seconds for which an answer may lack the latest blocks. Later, they count as reorganised."""

    @property
    def account(self) -> bytes:
        """The address that sends the transactions."""

    def deploy_contract(self, creation_code: bytes) -> DeployedContract: ...

    def send_transaction(self, to: bytes, data: bytes, value: int = 0) -> None: ...

    def call_contract(self, to: bytes, data: bytes) -> bytes:
        """Execute a call on the latest block, without changing state, and return its output."""

    def get_logs(
        self, address: bytes, topics: Sequence[bytes], from_block: int = 0, to_block: int | None = None
    ) -> Iterator[Log]:
        """Yield the logs of `address` whose topics start with `topics`, in order, fetched page by page.

        The block range is inclusive. `to_block` defaults to the latest block.
        """

    def get_block(self, number: int | None = None) -> Block | None:
        """Return block `number` (by default the latest), or None if the chain does not have it."""

    def find_deployment_block(self, address: bytes) -> int | None:
        """Return the number of the block that created the contract at `address`, if it can be found."""

    def get_creation_code(self, address: bytes, block_number: int) -> bytes | None:
        """Return the data of the transaction in that block that deployed the current code at `address`."""

    def get_balance(self, address: bytes) -> int:
        """Return the balance of `address` in wei."""

    def get_gas_used(self, transaction_hash: bytes) -> int: ...

    def close(self) -> None: ...
