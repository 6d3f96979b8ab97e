"""An in-process Ethereum chain on py-evm that hosts one Ledger contract.

It has one account and one transaction per block: the Ledger's deployment, then calls to it. A failed
transaction is not mined. Blocks depend on neither the clock nor a random source, so replaying the
transactions reproduces the block hashes, and a change to any byte of a stored chain is detected.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from msgspec import msgpack

from chain.backend import Block, DeployedContract, Log, RevertError
from chain.builds import CURRENT_FORMAT, ContractBuild, get_build, identify_build
from chain.ecc_backend import install_ecc_backend
from chain.embedded.block_file import MAX_DATA_SIZE, BlockReader, BlockWriter, StoredBlock
from chain.embedded.spill_store import SpillingDict
from chain.recursion_limit import preserve_recursion_limit
from chain.types import ChainError

if TYPE_CHECKING:
    from web3 import Web3

with preserve_recursion_limit():
    from eth.chains.base import MiningChain
    from eth.db.atomic import AtomicDB
    from eth.db.backends.memory import MemoryDB
    from eth.db.trie import _make_trie_root_and_nodes
    from eth.exceptions import Revert, VMError
    from eth.vm.forks.prague import PragueVM
    from eth_keys.datatypes import PrivateKey
    from eth_keys.exceptions import BadSignature
    from eth_typing import Address
    from eth_utils.exceptions import ValidationError
    from trie.hexary import HexaryTrie

install_ecc_backend()

CHAIN_ID = 1337
MAX_TRANSACTION_GAS = 1 << 26
GAS_PRICE = 10**9  # the initial base fee, which never rises because no block is more than half full
INITIAL_BALANCE = 10**30
MEMORY_BUDGET = 1 << 20  # bytes of transactions, receipts and logs

_ZERO_ADDRESS = bytes(20)
# py-evm's annotations are too imprecise to check against, so its objects are typed `Any`.
_TransactionBuilder: Any = PragueVM.get_transaction_builder()


class _PragueChain(MiningChain):
    chain_id = CHAIN_ID
    vm_configuration: Any = ((0, PragueVM),)

    def get_transaction_builder(self) -> Any:
        """Required by eth-tester."""
        return _TransactionBuilder


class EmbeddedChain:
    """A `Backend`. Use `create` for a new chain and `reopen` for a stored one. Not thread-safe."""

    chain_id = CHAIN_ID
    lag_timeout = 0.0
    is_shared = False

    def __init__(self, account: bytes) -> None:
        self.account = account
        self.height = 0
        """The number of the latest block; 0 until the Ledger is deployed."""
        self.torn = False
        """Whether the stored chain ended in an incomplete block, which was ignored."""
        self._private_key: PrivateKey | None = None
        self._writer: BlockWriter | None = None
        self._contract = b""
        self._store = SpillingDict(MEMORY_BUDGET)
        self._chain: Any = _PragueChain.from_genesis(
            AtomicDB(MemoryDB(cast("dict[bytes, bytes]", self._store))),
            {"difficulty": 0, "gas_limit": 2 * MAX_TRANSACTION_GAS, "timestamp": 1, "nonce": bytes(8)},
            {Address(account): {"balance": INITIAL_BALANCE, "nonce": 0, "code": b"", "storage": {}}},
        )
        self._begin_block(self._chain.get_canonical_head())

    @classmethod
    def create(cls, path: Path | None) -> Self:
        """Create a chain that writes its blocks to the directory `path`. Its private key is never stored."""
        private_key = PrivateKey(secrets.token_bytes(32))
        chain = cls(private_key.public_key.to_canonical_address())
        chain._private_key = private_key
        chain._writer = None if path is None else BlockWriter(path)
        return chain

    @classmethod
    def reopen(
        cls, path: Path, format: int | None = None, progress: Callable[[int, int], None] | None = None
    ) -> Self:
        """Replay the chain in the directory `path`, read-only. Raises `ChainError` at an invalid block.

        The chain must deploy the Ledger build of `format`, or with None any released build.
        For a long chain, `progress` gets the bytes replayed and their total.
        """
        build = get_build(CURRENT_FORMAT if format is None else format)
        reader = BlockReader(path, progress)
        chain = None
        block_number = 1
        try:
            for block in reader:
                if chain is None:
                    build = _require_build(block.data, format)
                transaction = _rebuild_transaction(block, block_number - 1, chain.contract if chain else b"")
                chain = chain or cls(transaction.sender)
                if transaction.sender != chain.account:
                    raise ChainError("the transaction is not signed by the chain's account")
                chain._mine_block(transaction, block.hash)
                block_number += 1
        except ChainError as error:
            reason = str(error)
            if isinstance(error, RevertError):
                reason = f"the transaction reverts: {build.codec.describe_revert(error.data)}"
            raise ChainError(f"{reader.path}, block {block_number}: {reason}") from error
        chain = chain or cls(_ZERO_ADDRESS)
        chain.torn = reader.is_truncated
        return chain

    @property
    def contract(self) -> bytes:
        """The Ledger's address. Raises `ChainError` if the chain ends before the deployment."""
        if not self._contract:
            raise ChainError("the chain is empty: no Ledger was deployed on it")
        return self._contract

    @cached_property
    def web3(self) -> Web3:
        """A read-only web3.py connection to this chain."""
        with preserve_recursion_limit():  # Deferred: importing web3 takes longer than a short run.
            from chain.embedded.web3_provider import create_web3

        return create_web3(self._chain, self.account)

    def deploy_contract(self, creation_code: bytes) -> DeployedContract:
        if self._contract:
            raise ChainError("an embedded chain holds only one contract")
        _require_build(creation_code, CURRENT_FORMAT)
        self._execute_transaction(b"", creation_code)
        return DeployedContract(self.contract, self.height)

    def send_transaction(self, to: bytes, data: bytes, value: int = 0) -> None:
        if value:
            raise ChainError(f"an embedded chain stores no payments, so it cannot send {value} wei")
        if to != self.contract:
            raise ChainError(f"0x{to.hex()} is not this chain's Ledger")
        self._execute_transaction(to, data)

    def call_contract(self, to: bytes, data: bytes) -> bytes:
        vm = self._chain.get_vm()  # State changes are discarded with this object.
        computation = vm.execute_bytecode(
            self.account, 0, MAX_TRANSACTION_GAS, to, self.account, 0, data, vm.state.get_code(to)
        )
        _require_success(computation)
        return bytes(computation.output)

    def get_logs(
        self, address: bytes, topics: Sequence[bytes], from_block: int = 0, to_block: int | None = None
    ) -> Iterator[Log]:
        if address != self._contract:
            return
        prefix = tuple(topics)
        last_block = self.height if to_block is None else min(to_block, self.height)
        for block_number in range(max(from_block, 1), last_block + 1):
            yield from (log for log in self._load_logs(block_number) if log.topics[: len(prefix)] == prefix)

    def get_block(self, number: int | None = None) -> Block | None:
        number = self.height if number is None else number
        if not 0 <= number <= self.height:
            return None
        header = self._chain.get_canonical_block_header_by_number(number)
        return Block(number, header.hash, header.timestamp)

    def find_deployment_block(self, address: bytes) -> int | None:
        return 1 if self._contract and address == self._contract else None

    def get_creation_code(self, address: bytes, block_number: int) -> bytes | None:
        if block_number != self.find_deployment_block(address):
            return None
        return bytes(self._chain.get_canonical_block_by_number(block_number).transactions[0].data)

    def get_balance(self, address: bytes) -> int:
        return int(self._chain.get_vm().state.get_balance(address))

    def get_gas_used(self, transaction_hash: bytes) -> int:
        block_number, _ = self._chain.get_canonical_transaction_index(transaction_hash)
        return int(self._chain.get_canonical_block_header_by_number(block_number).gas_used)

    def close(self) -> None:
        """Discard the private key and close the file. The chain remains readable."""
        self._private_key = None
        if self._writer is not None:
            self._writer.close()

    def _execute_transaction(self, to: bytes, data: bytes) -> None:
        if self._private_key is None:
            raise ChainError("the chain is read-only: it was closed or reopened")
        fields = _build_transaction_fields(self.height, to, data)
        unsigned = _TransactionBuilder.create_unsigned_transaction(**fields)
        self._mine_block(unsigned.as_signed_transaction(self._private_key, chain_id=CHAIN_ID))

    def _mine_block(self, transaction: Any, expected_hash: bytes | None = None) -> None:
        """Equivalent to py-evm's `import_block`, without the validation of an externally built block."""
        vm = self._chain.get_vm()
        block = vm.get_block()
        vm.block_preprocessing(block)
        try:
            receipt, computation = vm.apply_transaction(block.header, transaction)
        except (ValidationError, VMError) as error:
            raise ChainError(f"the transaction is not valid: {error}") from error
        _require_success(computation)
        header = vm.add_receipt_to_header(block.header, receipt)
        block = vm.set_block_transactions_and_withdrawals(block, header, (transaction,), (receipt,))
        # These caches never hit, and would retain several copies of the last thousand blocks.
        _make_trie_root_and_nodes.cache_clear()
        HexaryTrie._cached_create_node_to_db_mapping.cache_clear()
        block = vm.finalize_block(vm.block_postprocessing(block)).block

        if expected_hash is not None and block.hash != expected_hash:
            raise ChainError("the stored hash does not match the block's content")
        if self._writer is not None:  # Write first, so that the chain is never ahead of its file.
            self._writer.append_block(
                StoredBlock(block.hash, transaction.r, transaction.s, transaction.v, transaction.data)
            )
        self._chain.chaindb.persist_block(block)
        self._contract = computation.msg.storage_address
        self.height += 1
        self._store_logs(transaction, receipt)
        self._begin_block(block.header)

    def _begin_block(self, parent: Any) -> None:
        self._chain.header = self._chain.create_header_from_parent(
            parent, gas_limit=parent.gas_limit, timestamp=parent.timestamp + 1
        )

    def _store_logs(self, transaction: Any, receipt: Any) -> None:
        """Store a copy: decoding the logs from py-evm's receipts takes 20% of the time of mining them."""
        logs = [
            Log(self.height, transaction.hash, tuple(topic.to_bytes(32) for topic in log.topics), log.data)
            for log in receipt.logs
        ]
        self._store[b"logs %d" % self.height] = msgpack.encode(logs)

    def _load_logs(self, block_number: int) -> list[Log]:
        return msgpack.decode(self._store[b"logs %d" % block_number], type=list[Log])


def _require_build(creation_code: bytes, format: int | None) -> ContractBuild:
    if (build := identify_build(creation_code, format)) is None:
        expected = "a released Ledger build" if format is None else f"the Ledger build of format {format}"
        raise ChainError(f"the creation code is not {expected}")
    return build


def _build_transaction_fields(nonce: int, to: bytes, data: bytes) -> dict[str, Any]:
    """Return the fields of the only valid transaction with this `nonce` and `data`."""
    if len(data) > MAX_DATA_SIZE:
        raise ChainError(f"a transaction of {len(data)} bytes exceeds the limit of {MAX_DATA_SIZE}")
    # Sufficient to store every byte. It bounds the cost of replaying a file in proportion to its size.
    gas = min(100_000 + 1_500 * len(data), MAX_TRANSACTION_GAS)
    return {"nonce": nonce, "gas_price": GAS_PRICE, "gas": gas, "to": to, "value": 0, "data": data}


def _rebuild_transaction(block: StoredBlock, nonce: int, to: bytes) -> Any:
    if block.v - 2 * CHAIN_ID not in (35, 36):  # EIP-155
        raise ChainError(f"the transaction is not signed for chain id {CHAIN_ID}: v is {block.v}")
    transaction = _TransactionBuilder.new_transaction(
        **_build_transaction_fields(nonce, to, block.data), v=block.v, r=block.r, s=block.s
    )
    try:
        transaction.validate()
    except (BadSignature, ValidationError) as error:
        raise ChainError("the transaction's signature is malformed") from error
    return transaction


def _require_success(computation: Any) -> None:
    if computation.is_success:
        return
    if isinstance(computation.error, Revert):
        raise RevertError(bytes(computation.output))
    raise ChainError(f"the EVM stopped with {type(computation.error).__name__}: {computation.error}")
