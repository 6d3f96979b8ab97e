"""Exactly-once execution of a transaction, from an account that other processes may share.

A chain mines one transaction per nonce. So an operation keeps its nonce across resends, until a block shows
that a different operation used that nonce. Neither an error response nor a missing receipt proves this: the
response to an earlier attempt may have been lost.
"""

import os
import re
import secrets
import time
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from chain.retries import generate_backoff_delays
from chain.rpc.connection import RpcResponseError
from chain.rpc.eth_api import EthApi, Receipt, Transaction, TransactionRequest
from chain.rpc.signers import Signer
from chain.types import GWEI, ChainError

INITIAL_RESEND_INTERVAL = 2.0
"""Seconds until a transaction is resent at a higher gas price. The interval doubles at each resend."""

DEFAULT_MAX_GWEI = 100
MAX_TRANSACTION_GAS = 1 << 24  # EIP-7825
MAX_INITIAL_TIP = GWEI  # per unit of gas
TRANSFER_GAS = 21_000
MAX_REORGANISATION_DEPTH = 64  # blocks
MAX_FAILED_TRANSACTIONS = 3  # Each is mined and costs a fee.

_PERMANENT_ERROR_PATTERN = re.compile(
    "insufficient|upfront cost|enough funds|account balance|not authori[sz]ed|unknown account|no signer"
    "|not recognized|account is locked|gas limit|intrinsic gas|oversized|too large|chain.?id|HTTP 4",
    re.IGNORECASE,
)


class MinedTransaction(NamedTuple):
    nonce: int
    block_number: int


def read_max_gas_price() -> int:
    """Return DCM_MAX_GWEI in wei."""
    text = os.environ.get("DCM_MAX_GWEI") or DEFAULT_MAX_GWEI
    with suppress(ValueError, OverflowError):
        if (wei := round(float(text) * GWEI)) > 0:
            return wei
    raise ChainError(f"DCM_MAX_GWEI, the maximum gas price in gwei, must be a positive number, not {text!r}")


class TransactionSender:
    """No transaction's gas price exceeds `max_gas_price` wei, regardless of the node's quote."""

    def __init__(self, api: EthApi, signer: Signer, max_gas_price: int) -> None:
        self._api = api
        self._signer = signer
        self._max_gas_price = max_gas_price
        self._timeout = api.connection.timeout

    def execute_transaction(self, to: bytes, data: bytes, value: int) -> MinedTransaction:
        """Raises `RevertError` if the contract reverts. Nothing is sent if gas estimation detects that."""
        api, address = self._api, self._signer.address
        delays = generate_backoff_delays(0.01, 0.5)
        failure_count, elapsed = 0, 0.0
        while True:
            # After a failure, the estimation raises with the revert reason, which a receipt does not contain.
            gas_limit = self._choose_gas_limit(to, data, value)
            if failure_count == MAX_FAILED_TRANSACTIONS:
                raise ChainError(
                    f"a transaction failed {failure_count} times, although its estimation passes"
                )
            start_block, nonce = api.get_block_number(), api.get_nonce(address, include_pending=True)
            request = TransactionRequest(nonce, self._choose_initial_gas_price(), gas_limit, to, data, value)
            receipt = self._send_until_nonce_is_used(request, start_block)
            if receipt and receipt.is_success:
                return MinedTransaction(nonce, receipt.block_number)
            if receipt:
                failure_count += 1
            elif elapsed > self._timeout:
                raise ChainError(
                    f"other transactions from 0x{address.hex()} used every nonce tried in {self._timeout:g} s"
                )
            time.sleep(delay := next(delays))
            elapsed += delay

    def _choose_gas_limit(self, to: bytes, data: bytes, value: int) -> int:
        max_gas = min(self._api.get_block_gas_limit(), MAX_TRANSACTION_GAS)
        if self._api.connection.is_in_process:  # eth-tester's estimation executes a transaction 12 times.
            self._api.call_contract(self._signer.address, to, data, value)
            return max_gas
        if (estimate := self._api.estimate_gas(self._signer.address, to, data, value)) > max_gas:
            raise ChainError(f"a transaction needs {estimate:,} gas, and the chain's limit is {max_gas:,}")
        # The margin covers state changes between the estimation and mining.
        gas_limit = min(estimate * 5 // 4 + 50_000, max_gas)
        # Without randomness, two processes that send the same data would sign an identical transaction,
        # and both would accept its receipt.
        return gas_limit - secrets.randbelow(min(gas_limit - estimate, 50_000) + 1)

    def _choose_initial_gas_price(self) -> int:
        if (base_fee := self._api.get_base_fee()) > self._max_gas_price:
            raise ChainError(
                f"the chain's base fee is {base_fee / GWEI:g} gwei, and {self._describe_limit()}"
            )
        # A node's quote follows the prices of recent transactions. On an idle chain those are this account's,
        # so without a bound from the base fee the increases would compound until the funds are exhausted.
        return min(self._api.get_gas_price(), 2 * base_fee + MAX_INITIAL_TIP, self._max_gas_price)

    def _describe_limit(self) -> str:
        return f"the maximum gas price is {self._max_gas_price / GWEI:g} gwei: set DCM_MAX_GWEI to raise it"

    def _send_until_nonce_is_used(self, request: TransactionRequest, start_block: int) -> Receipt | None:
        """Return the transaction's receipt, or None if a different transaction used its nonce."""
        api, address, nonce = self._api, self._signer.address, request.nonce
        sent_hashes: list[bytes] = []
        resend_interval = min(INITIAL_RESEND_INTERVAL, self._timeout / 4)
        # `elapsed` sums only the delays, so that a node outage does not count towards the timeout.
        elapsed, error_detail = 0.0, ""
        while True:
            inclusion_time = None
            try:
                sent_hashes.append(self._signer.send_transaction(api, request))
            except RpcResponseError as error:
                error_detail, inclusion_time = f" ({error})", 0.0
                is_permanent = not elapsed and _PERMANENT_ERROR_PATTERN.search(error.reason)
                if is_permanent and api.get_nonce(address) <= nonce:
                    raise ChainError(f"0x{address.hex()} cannot send a transaction: {error}") from None

            send_time = elapsed
            for delay in generate_backoff_delays(0.004, 0.5):
                time.sleep(delay)
                elapsed += delay
                if api.get_nonce(address) > nonce:
                    if receipt := next(filter(None, map(api.get_receipt, reversed(sent_hashes))), None):
                        return receipt
                    if mined := self._find_transaction(nonce, start_block):
                        if (mined.gas_limit, mined.to, mined.data) != (
                            request.gas_limit,
                            request.to,
                            request.data,
                        ):
                            return None
                        if mined.hash not in sent_hashes:  # The response to its submission was lost.
                            sent_hashes.append(mined.hash)
                if elapsed >= self._timeout:
                    if request.gas_price == self._max_gas_price:
                        error_detail += f"; {self._describe_limit()}"
                    name = f"transaction 0x{sent_hashes[-1].hex()}" if sent_hashes else "a transaction"
                    raise ChainError(
                        f"{name} (nonce {nonce} of 0x{address.hex()}) was not confirmed in "
                        f"{self._timeout:g} s, and may still be mined{error_detail}"
                    )
                if elapsed - send_time >= resend_interval:
                    if inclusion_time is None:
                        inclusion_time = self._estimate_inclusion_time()
                    if elapsed - send_time >= inclusion_time:
                        break
            resend_interval *= 2
            request = request._replace(gas_price=self._choose_replacement_gas_price(request.gas_price))
            self._fill_nonce_gap(nonce, request.gas_price)

    def _choose_replacement_gas_price(self, gas_price: int) -> int:
        """Transaction pools require 10% more. A price of 0 stays, since the account may have no funds."""
        increased_price = gas_price * 9 // 8 + 1 if gas_price else 0
        return min(max(increased_price, self._api.get_gas_price()), self._max_gas_price)

    def _estimate_inclusion_time(self) -> float:
        """Return the seconds that three blocks take at least, up to half the timeout."""
        head_number = self._api.get_block_number()
        blocks = filter(None, map(self._api.get_block, range(max(head_number - 4, 0), head_number + 1)))
        # Timestamps are whole seconds, so a difference overstates an interval by up to 1 s.
        intervals = [later.timestamp - earlier.timestamp - 1 for earlier, later in pairwise(blocks)]
        return min(3 * min(intervals, default=self._timeout), self._timeout / 2)

    def _fill_nonce_gap(self, nonce: int, gas_price: int) -> None:
        """Send an empty transfer for each nonce below `nonce` whose transaction the node has lost.

        Resending with the lowest free nonce instead would leave two transactions that could both be mined.
        """
        api, address = self._api, self._signer.address
        while (free_nonce := api.get_nonce(address, include_pending=True)) < nonce:
            with suppress(RpcResponseError):
                transfer = TransactionRequest(free_nonce, gas_price, TRANSFER_GAS, address, b"", 0)
                self._signer.send_transaction(api, transfer)
            if api.get_nonce(address, include_pending=True) <= free_nonce:
                return

    def _find_transaction(self, nonce: int, start_block: int) -> Transaction | None:
        """Return the mined transaction with `nonce`, which was unused at `start_block`."""
        latest_block = self._api.get_block_number()
        stop_block = max(min(start_block, latest_block) - MAX_REORGANISATION_DEPTH, 0)
        for block_number in range(latest_block, stop_block, -1):
            transactions_by_nonce = {
                transaction.nonce: transaction
                for transaction in self._api.get_transactions(block_number)
                if transaction.sender == self._signer.address
            }
            if transactions_by_nonce and min(transactions_by_nonce) <= nonce:
                return transactions_by_nonce.get(nonce)
        return None
