"""Finding a contract's deployment block and creation code. JSON-RPC has no method for either."""

from bisect import bisect_left
from contextlib import suppress

from chain.backend import RevertError
from chain.rpc.account import compute_contract_address
from chain.rpc.connection import RpcResponseError
from chain.rpc.eth_api import EthApi, Transaction

LOOKBACK_BLOCKS = 128
"""Blocks before a contract's first log that are searched for its deployment, if the node has pruned state."""


def find_deployment_block(api: EthApi, address: bytes) -> int | None:
    latest_block = api.get_block_number()
    if not api.get_code(address):
        return None
    with suppress(RpcResponseError):  # Most nodes keep only recent state.
        block_number = _search_by_code(api, address, latest_block)
        # Some nodes report pruned state as an empty account.
        if _find_deployment_transaction(api, address, block_number):
            return block_number
    return _search_by_logs(api, address, latest_block)


def get_creation_code(api: EthApi, address: bytes, block_number: int) -> bytes | None:
    if (deployment := _find_deployment_transaction(api, address, block_number)) is None:
        return None
    # Executing the deployment again yields the expected runtime code, including its immutables.
    with suppress(RevertError):
        if api.call_contract(deployment.sender, b"", deployment.data) == api.get_code(address):
            return deployment.data
    return None


def _find_deployment_transaction(api: EthApi, address: bytes, block_number: int) -> Transaction | None:
    for transaction in api.get_transactions(block_number):
        if not transaction.to and compute_contract_address(transaction.sender, transaction.nonce) == address:
            return transaction
    return None


def _search_by_code(api: EthApi, address: bytes, latest_block: int) -> int:
    """Exponential search backwards from `latest_block`, so that a recent contract needs no old state."""
    high, stride = latest_block, 1
    while (low := high - stride) >= 0 and api.get_code(address, low):
        high, stride = low, 2 * stride
    return bisect_left(
        range(high), True, max(low + 1, 0), key=lambda block_number: bool(api.get_code(address, block_number))
    )


def _search_by_logs(api: EthApi, address: bytes, latest_block: int) -> int | None:
    """Scan the logs backwards, and search for the deployment wherever a range without logs precedes one."""
    to_block, stride = latest_block, LOOKBACK_BLOCKS
    earliest_log_block: int | None = latest_block  # The contract may have no log yet.
    while to_block >= 0:
        from_block = max(to_block - stride + 1, 0)
        log = next(api.get_logs(address, (), from_block, to_block), None)
        earliest_log_block = log.block_number if log else earliest_log_block
        if earliest_log_block is not None and (log is None or from_block == 0):
            for block_number in range(earliest_log_block, max(earliest_log_block - LOOKBACK_BLOCKS, 0), -1):
                if _find_deployment_transaction(api, address, block_number):
                    return block_number
            earliest_log_block = None
        to_block, stride = from_block - 1, 2 * stride
    return None
