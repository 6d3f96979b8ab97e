"""Typed wrappers of the standard Ethereum JSON-RPC methods."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from eth_hash.auto import keccak

from chain.backend import Block, Log, RevertError
from chain.retries import call_with_retries, generate_attempts
from chain.rpc.connection import Connection, RpcResponseError
from chain.types import ChainError

INITIAL_PAGE_SIZE = 1_000  # blocks per eth_getLogs request
MAX_PAGE_SIZE = 100_000
FULL_PAGES_BEFORE_GROWTH = 8

_NULL_RESULT = "the block or its state is not available (the result is null)"
_MISSING_BLOCK_PATTERN = re.compile(
    "(block|header|state).*(not (be )?(found|available)|unavailable|beyond|out ?of ?range)"
    "|(unknown|no) block|invalid block (tag|number)",
    re.IGNORECASE,
)


class TransactionRequest(NamedTuple):
    """An unsigned legacy transaction. `to` is empty for a deployment."""

    nonce: int
    gas_price: int
    gas_limit: int
    to: bytes
    data: bytes
    value: int


class Transaction(NamedTuple):
    """A mined transaction. `to` is empty for a deployment."""

    hash: bytes
    sender: bytes
    nonce: int
    gas_limit: int
    to: bytes
    data: bytes


class Receipt(NamedTuple):
    is_success: bool
    block_number: int
    gas_used: int


class EthApi:
    """Raises `RpcResponseError` for an error response, and `ChainError` for a missing or malformed one.

    Behind a load balancer, "latest" can be older than a block that was already seen. So the head only moves
    back after the connection's `lag_timeout`, and state is read at the head's number: a node that lacks that
    block responds with an error instead of old state, and the request is repeated.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._head_number = 0
        self._page_size = INITIAL_PAGE_SIZE
        self._full_page_count = 0

    @cached_property
    def chain_id(self) -> int:
        return self._send_request(_parse_quantity, "eth_chainId")

    def get_client_version(self) -> str:
        return self._send_request(str, "web3_clientVersion")

    def get_accounts(self) -> list[bytes]:
        """Return the accounts for which the node signs. Hosted nodes reject the method."""
        with suppress(RpcResponseError):
            return self._send_request(lambda accounts: [*map(_parse_data, accounts)], "eth_accounts")
        return []

    def get_block_number(self) -> int:
        return self._read_head(lambda: self._send_request(_parse_quantity, "eth_blockNumber"), int)

    def get_block(self, block_number: int | None = None) -> Block | None:
        if block_number is None:
            return self._read_head(lambda: self._read_block(_parse_block), lambda block: block.number)
        try:
            block = self._send_request(_parse_block, "eth_getBlockByNumber", hex(block_number), False)
        except RpcResponseError as error:
            if _is_block_missing(error):
                return None
            raise
        self._head_number = max(self._head_number, block.number)
        return block

    def get_transactions(self, block_number: int) -> list[Transaction]:
        return self._read_block(_parse_transactions, block_number, has_transactions=True)

    def get_receipt(self, transaction_hash: bytes) -> Receipt | None:
        receipt = self._send_request(
            _parse_receipt, "eth_getTransactionReceipt", _format_data(transaction_hash), is_nullable=True
        )
        if receipt:
            self._head_number = max(self._head_number, receipt.block_number)
        return receipt

    def get_code(self, address: bytes, block_number: int | None = None) -> bytes:
        if block_number is None:
            with suppress(
                RpcResponseError
            ):  # A Ledger's code never changes, so only its absence can be stale.
                if code := self._send_request(_parse_data, "eth_getCode", _format_data(address), "latest"):
                    return code
            return self._read_state(_parse_data, "eth_getCode", _format_data(address))
        return self._send_request(_parse_data, "eth_getCode", _format_data(address), hex(block_number))

    def get_nonce(self, account: bytes, include_pending: bool = False) -> int:
        """Count the mined transactions of `account`, and with `include_pending` also the executable ones."""
        tag = "pending" if include_pending else "latest"
        return self._send_request(_parse_quantity, "eth_getTransactionCount", _format_data(account), tag)

    def get_balance(self, address: bytes) -> int:
        return self._read_state(_parse_quantity, "eth_getBalance", _format_data(address))

    def get_gas_price(self) -> int:
        return self._send_request(_parse_quantity, "eth_gasPrice")

    def get_block_gas_limit(self) -> int:
        return self._read_block(_parse_gas_limit)

    def get_base_fee(self) -> int:
        return self._read_block(_parse_base_fee)

    def call_contract(self, sender: bytes, to: bytes, data: bytes, value: int = 0) -> bytes:
        return self._read_state(
            _parse_data, "eth_call", _format_call(sender, to, data) | {"value": hex(value)}
        )

    def estimate_gas(self, sender: bytes, to: bytes, data: bytes, value: int) -> int:
        call = _format_call(sender, to, data) | {"value": hex(value)}
        # The second request is for nodes that accept no block number, and for calls that need a later time.
        with suppress(RevertError, RpcResponseError):
            return self._read_state(_parse_quantity, "eth_estimateGas", call)
        return self._send_request(_parse_quantity, "eth_estimateGas", call)

    def send_raw_transaction(self, signed_transaction: bytes) -> bytes:
        self.connection.send_request("eth_sendRawTransaction", _format_data(signed_transaction))
        return keccak(signed_transaction)

    def send_unsigned_transaction(self, sender: bytes, request: TransactionRequest) -> bytes:
        from eth_utils.address import to_checksum_address  # web3.py's middleware accepts no other form

        addresses = {"from": sender, "to": request.to}
        transaction = {key: to_checksum_address(address) for key, address in addresses.items() if address} | {
            "data": _format_data(request.data),
            "nonce": hex(request.nonce),
            "gasPrice": hex(request.gas_price),
            "gas": hex(request.gas_limit),
            "value": hex(request.value),
        }
        return _parse_data(self.connection.send_request("eth_sendTransaction", transaction))

    def get_logs(
        self, address: bytes, topics: Sequence[bytes], from_block: int, to_block: int
    ) -> Iterator[Log]:
        log_filter = {"address": _format_data(address), "topics": [_format_data(topic) for topic in topics]}
        while from_block <= to_block:
            block_count = min(self._page_size, to_block - from_block + 1)
            try:
                logs = self._get_log_page(log_filter, from_block, block_count)
            except RpcResponseError as error:
                # Nodes report their range limit in different words, so any other error counts as that limit.
                if block_count == 1 or _is_block_missing(error):
                    raise
                self._page_size, self._full_page_count = block_count // 2, 0
                continue
            if block_count == self._page_size:
                self._full_page_count += 1
            if self._full_page_count == FULL_PAGES_BEFORE_GROWTH:
                self._page_size, self._full_page_count = min(2 * self._page_size, MAX_PAGE_SIZE), 0
            # A node may truncate a response silently, so the next page starts where this one's logs end.
            if not logs:
                from_block += block_count
            elif logs[0].block_number == logs[-1].block_number:
                from_block = max(from_block, logs[-1].block_number) + 1
            else:
                from_block = max(from_block + 1, logs[-1].block_number)
            yield from (log for log in logs if log.block_number < from_block)

    def _get_log_page(self, log_filter: Mapping[str, object], from_block: int, block_count: int) -> list[Log]:
        page = {**log_filter, "fromBlock": hex(from_block), "toBlock": hex(from_block + block_count - 1)}
        return self._retry_missing_block(
            lambda: self._send_request(_parse_logs, "eth_getLogs", page, is_splittable=block_count > 1)
        )

    def _read_head[Head](self, read: Callable[[], Head], get_number: Callable[[Head], int]) -> Head:
        for _ in generate_attempts(self.connection.lag_timeout):
            if get_number(head := read()) >= self._head_number:
                break
        self._head_number = get_number(head)
        return head

    def _read_block[Result](
        self, parse_result: Callable[[Any], Result], number: int | None = None, has_transactions: bool = False
    ) -> Result:
        tag = "latest" if number is None else hex(number)
        return self._retry_missing_block(
            lambda: self._send_request(parse_result, "eth_getBlockByNumber", tag, has_transactions)
        )

    def _read_state[Result](
        self, parse_result: Callable[[Any], Result], method: str, query: object
    ) -> Result:
        if self.connection.is_in_process:
            return self._send_request(parse_result, method, query, "latest")
        return self._retry_missing_block(
            lambda: self._send_request(parse_result, method, query, hex(self.get_block_number()))
        )

    def _retry_missing_block[Result](self, send_request: Callable[[], Result]) -> Result:
        return call_with_retries(send_request, self.connection.lag_timeout, _is_block_missing)

    def _send_request[Result](
        self,
        parse_result: Callable[[Any], Result],
        method: str,
        *parameters: object,
        is_splittable: bool = False,
        is_nullable: bool = False,
    ) -> Result:
        """Raises `RevertError` if the request executes EVM code, and the node reports a revert."""
        try:
            result = self.connection.send_request(method, *parameters, is_splittable=is_splittable)
        except RpcResponseError as error:
            if method in ("eth_call", "eth_estimateGas") and (data := _parse_revert_data(error)) is not None:
                raise RevertError(data) from None
            raise
        if result is None and not is_nullable:
            raise self.connection.create_response_error(method, _NULL_RESULT)
        try:
            return parse_result(result)
        except AttributeError, KeyError, TypeError, ValueError:
            raise ChainError(f"{self.connection.name} returned a malformed response to {method}") from None


def _is_block_missing(error: ChainError) -> bool:
    return isinstance(error, RpcResponseError) and bool(_MISSING_BLOCK_PATTERN.search(error.reason))


def _parse_revert_data(error: RpcResponseError) -> bytes | None:
    """Return None if `error` is no revert. Hardhat nests the data under "data", Ganache under "result"."""
    data = error.data
    if isinstance(data, Mapping):
        data = data.get("data") or data.get("result")
    if "revert" not in f"{error.reason} {data}".lower():
        return None
    try:
        return _parse_data(str(data).split()[-1])
    except ValueError, IndexError:
        return b""


def _format_data(data: bytes) -> str:
    return f"0x{data.hex()}"


def _format_call(sender: bytes, to: bytes, data: bytes) -> dict[str, str]:
    """A reader has the zero address. It is omitted, because eth-tester requires funds even for a call."""
    call = {"from": _format_data(sender)} if any(sender) else {}
    return call | {"data": _format_data(data)} | ({"to": _format_data(to)} if to else {})


def _parse_quantity(text: str) -> int:
    return int(text, 16)


def _parse_data(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def _parse_block(block: Any) -> Block:
    return Block(
        _parse_quantity(block["number"]), _parse_data(block["hash"]), _parse_quantity(block["timestamp"])
    )


def _parse_gas_limit(block: Any) -> int:
    return _parse_quantity(block["gasLimit"])


def _parse_base_fee(block: Any) -> int:
    return _parse_quantity(block.get("baseFeePerGas") or "0")


def _parse_transactions(block: Any) -> list[Transaction]:
    return [
        Transaction(
            hash=_parse_data(transaction["hash"]),
            sender=_parse_data(transaction["from"]),
            nonce=_parse_quantity(transaction["nonce"]),
            gas_limit=_parse_quantity(transaction["gas"]),
            to=_parse_data(transaction.get("to") or ""),
            data=_parse_data(transaction.get("input") or transaction["data"]),  # eth-tester has "data"
        )
        for transaction in block["transactions"]
    ]


def _parse_receipt(receipt: Any) -> Receipt | None:
    if receipt is None or receipt["blockNumber"] is None:
        return None
    return Receipt(
        is_success=_parse_quantity(receipt["status"]) == 1,
        block_number=_parse_quantity(receipt["blockNumber"]),
        gas_used=_parse_quantity(receipt["gasUsed"]),
    )


def _parse_logs(logs: Any) -> list[Log]:
    return [
        Log(
            block_number=_parse_quantity(log["blockNumber"]),
            transaction_hash=_parse_data(log["transactionHash"]),
            topics=tuple(map(_parse_data, log["topics"])),
            data=_parse_data(log["data"]),
        )
        for log in sorted(logs, key=_parse_log_position)
        if not log.get("removed")
    ]


def _parse_log_position(log: Any) -> tuple[int, int]:
    return _parse_quantity(log["blockNumber"]), _parse_quantity(log["logIndex"])
