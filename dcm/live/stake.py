"""`dcm stake`: reading a run's deposits, and recovering one's own.

`source` is a roster, its directory, or the contract's address. `key` is a worker's key file, or the key's
digest in hexadecimal, so that a deposit can be recovered after the loss of either file. The chain is
that of the URL `rpc`, or of `web3`.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from dcm.errors import InputError
from dcm.live.key_files import read_key
from dcm.live.ledger_lookup import open_ledger, parse_hexadecimal
from dcm.messages.keys import keccak
from dcm.runs import stake
from dcm.runs.chain_endpoints import (
    Web3Object,
    select_endpoint,
)
from dcm.runs.ledger import ChainError, LedgerClient
from dcm.runs.stake import DepositStatus


class Deposit(NamedTuple):
    """One account's deposit for one key, as of the latest block."""

    key: str
    """The keccak256 of the public key, in hexadecimal."""
    account: str
    worker: str | None
    """None unless the key was admitted."""
    status: str
    """active, exiting, withdrawable, withdrawn or burned."""
    unlock_time: datetime | None
    """The end of the exit delay, if an exit was requested."""
    refund: int
    """The wei that the account can still claim."""


class Stake(NamedTuple):
    """A run's terms, in wei and seconds, and its deposits. All are 0 or empty for a run without stake."""

    deposit: int = 0
    fee: int = 0
    exit_delay: int = 0
    deposits: tuple[Deposit, ...] = ()


def show_stake(
    source: str | Path,
    key: str | Path | None = None,
    *,
    rpc: str | None = None,
    web3: Web3Object | None = None,
) -> Stake:
    """Return the terms and the deposits, or with `key` only the deposits for that key. Sends nothing."""
    key_digest = None if key is None else _read_key_digest(key)
    with open_ledger(source, select_endpoint(rpc, web3)) as client:
        if (terms := stake.get_stake_terms(client)) is None:
            return Stake()
        deposits = stake.get_deposits(client, key_digest)
        return Stake(*terms, tuple(_describe_deposit(client, deposit) for deposit in deposits))


def request_exit(
    source: str | Path,
    key: str | Path,
    *,
    rpc: str | None = None,
    web3: Web3Object | None = None,
    keystore: str | Path | None = None,
) -> Deposit:
    """Start the exit delay of the funding account's deposit for `key`, and return that deposit.

    The worker's aggregator then excludes it. Nothing is sent if the deposit is exiting or withdrawable.
    """
    key_digest = _read_key_digest(key)
    with open_ledger(source, select_endpoint(rpc, web3), keystore, is_sender=True) as client:
        deposit = _get_claimable_deposit(client, key_digest)
        if deposit.status is DepositStatus.ACTIVE:
            stake.request_exit(client, key_digest)
            deposit = stake.get_deposit(client, key_digest, deposit.account)
        return _describe_deposit(client, deposit)


def withdraw_deposit(
    source: str | Path,
    key: str | Path,
    *,
    rpc: str | None = None,
    web3: Web3Object | None = None,
    keystore: str | Path | None = None,
) -> int:
    """Withdraw the funding account's deposit for `key`, and return the refund in wei."""
    key_digest = _read_key_digest(key)
    with open_ledger(source, select_endpoint(rpc, web3), keystore, is_sender=True) as client:
        deposit = _get_claimable_deposit(client, key_digest)
        if deposit.status is DepositStatus.ACTIVE:
            raise InputError(
                "the deposit is locked until the run finishes: run dcm stake exit to leave earlier"
            )
        try:
            # An exiting deposit is tried too: on an idle chain, the latest block is older than the next one.
            stake.withdraw_deposit(client, key_digest)
        except ChainError as error:
            if "DepositLocked" not in str(error):
                raise
            unlock_time = datetime.fromtimestamp(deposit.unlock_time, UTC)
            raise InputError(
                f"the deposit is locked until {unlock_time}, or until the run finishes"
            ) from None
        return deposit.refund


def _read_key_digest(key: str | Path) -> bytes:
    return parse_hexadecimal(key, 32) or keccak(read_key(Path(key)).public.data)


def _get_claimable_deposit(client: LedgerClient, key_digest: bytes) -> stake.Deposit:
    if stake.get_stake_terms(client) is None:
        raise InputError("this run has no stake, so it holds no deposits")
    deposit = stake.get_deposit(client, key_digest, client.backend.account)
    match deposit.status:
        case DepositStatus.NONE:
            raise InputError(
                f"the account 0x{deposit.account.hex()} has no deposit for the key 0x{key_digest.hex()}: "
                "dcm stake show lists the accounts that paid one"
            )
        case DepositStatus.BURNED:
            raise InputError("the deposit was burned, because its worker was silenced")
        case DepositStatus.WITHDRAWN:
            raise InputError("the deposit was already withdrawn")
    return deposit


def _describe_deposit(client: LedgerClient, deposit: stake.Deposit) -> Deposit:
    admission = client.find_admission(deposit.key_digest)
    return Deposit(
        key=f"0x{deposit.key_digest.hex()}",
        account=f"0x{deposit.account.hex()}",
        worker=admission.worker if admission else None,
        status=deposit.status.value,
        unlock_time=datetime.fromtimestamp(deposit.unlock_time, UTC) if deposit.unlock_time else None,
        refund=deposit.refund,
    )
