"""A web3.py provider for an embedded chain, through eth-tester."""

# eth-tester has no type information.
# mypy: disable-error-code="import-untyped, misc"

from typing import Any, NoReturn

from eth.exceptions import TransactionNotFound as EvmTransactionNotFound
from eth_tester import EthereumTester, PyEVMBackend
from eth_tester.backends.pyevm.serializers import serialize_transaction_receipt
from eth_tester.exceptions import TransactionNotFound
from web3 import EthereumTesterProvider, Web3

from chain.types import ChainError


class _ReadOnlyBackend(PyEVMBackend):
    """An eth-tester back end that wraps an existing py-evm chain."""

    def __init__(self, chain: Any, account: bytes) -> None:
        self.chain = chain
        self._account = account

    def get_accounts(self) -> tuple[bytes]:
        # web3.py sends calls from the first account, which must have the funds for them.
        return (self._account,)

    def get_transaction_receipt(self, transaction_hash: bytes) -> Any:
        # eth-tester searches block by block, which makes `get_logs` quadratic.
        try:
            block_number, index = self.chain.get_canonical_transaction_index(transaction_hash)
        except EvmTransactionNotFound:
            raise TransactionNotFound(f"no transaction has the hash 0x{transaction_hash.hex()}") from None
        block = self.chain.get_canonical_block_by_number(block_number)
        receipts = block.get_receipts(self.chain.chaindb)
        return serialize_transaction_receipt(
            block, receipts, block.transactions[index], index, False, self.chain.get_vm()
        )

    def _reject_write(self, *arguments: object, **options: object) -> NoReturn:
        raise ChainError("this connection is read-only: a block mined through it would not be stored")

    send_transaction = send_raw_transaction = send_signed_transaction = _reject_write
    mine_blocks = time_travel = apply_withdrawals = revert_to_snapshot = reset_to_genesis = _reject_write


def create_web3(chain: Any, account: bytes) -> Web3:
    provider = EthereumTesterProvider(EthereumTester(_ReadOnlyBackend(chain, account)))
    # The provider would otherwise return a hard-coded chain id.
    endpoints = provider.api_endpoints or {}
    provider.api_endpoints = endpoints | {"eth": endpoints["eth"] | {"chainId": lambda *_: chain.chain_id}}
    return Web3(provider)
