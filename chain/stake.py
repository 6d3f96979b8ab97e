"""The deposits of joining workers. A deposit belongs to a pair of key digest and account."""

from enum import StrEnum, auto
from typing import NamedTuple

from eth_hash.auto import keccak

from chain.client import LedgerClient
from chain.types import Registration, StakeTerms


class DepositStatus(StrEnum):
    """In the order of the contract's enum."""

    NONE = auto()
    ACTIVE = auto()
    EXITING = auto()
    WITHDRAWABLE = auto()
    WITHDRAWN = auto()
    BURNED = auto()


class Deposit(NamedTuple):
    """A deposit as of the latest block. `key_digest` is the keccak256 of the worker's public key."""

    key_digest: bytes
    account: bytes
    status: DepositStatus
    unlock_time: int
    """The end of the exit delay in Unix time, or 0 if no exit was requested."""
    refund: int
    """The wei that the account can still claim."""


def set_stake_terms(client: LedgerClient, terms: StakeTerms) -> None:
    """Only the deployer is authorised, and only before it admits the first founder."""
    client.send_transaction("setStakeTerms", *terms)


def get_stake_terms(client: LedgerClient) -> StakeTerms | None:
    """Return None for a run without stake."""
    if not client.build.has_accountability:
        return None
    terms = StakeTerms(*client.call_function("stakeTerms"))
    return terms if terms.deposit else None


def get_deposit(client: LedgerClient, key_digest: bytes, account: bytes) -> Deposit:
    status, unlock_time, refund = client.call_function("depositOf", key_digest, account)
    return Deposit(key_digest, account, list(DepositStatus)[status], unlock_time, refund)


def get_deposits(client: LedgerClient, key_digest: bytes | None = None) -> list[Deposit]:
    """Return the deposits of all accounts, for all keys or for one, in order of registration."""
    deployer = bytes.fromhex(client.call_function("deployer")[0][2:])
    founders = {(founder.key, deployer) for founder in client.get_founders()}
    pairs = dict.fromkeys((keccak(event.public_key), event.account) for event in client.get_registrations())
    deposits = (
        get_deposit(client, *pair) for pair in pairs if pair not in founders and key_digest in (None, pair[0])
    )
    return [deposit for deposit in deposits if deposit.status is not DepositStatus.NONE]


def register_with_deposit(client: LedgerClient, registration: Registration, terms: StakeTerms) -> None:
    """Publish a registration, and pay its deposit unless the sender already has one for that key."""
    deposit = get_deposit(client, keccak(registration.public_key), client.backend.account)
    amount = terms.deposit if deposit.status is DepositStatus.NONE else 0
    request = (registration.group, registration.public_key, registration.proof)
    client.send_transaction("register", [request], value=amount)


def request_exit(client: LedgerClient, key_digest: bytes) -> None:
    client.send_transaction("requestExit", key_digest)


def withdraw_deposit(client: LedgerClient, key_digest: bytes) -> None:
    client.send_transaction("withdrawDeposit", key_digest)
