"""Joining a live run as a new worker."""

import math
import time
from contextlib import suppress
from pathlib import Path

from dcm.consensus.roster import Registration
from dcm.errors import InputError, ProtocolViolation
from dcm.live.node_context import NodeContext
from dcm.live.node_storage import ADMISSION_FILE
from dcm.messages.keys import keccak
from dcm.messages.serialization import decode, encode
from dcm.messages.transport_keys import derive_transport_key
from dcm.runs.ledger import LedgerClient
from dcm.runs.stake import DepositStatus, get_deposit
from dcm.storage.atomic_files import write_atomically

POLL_INTERVAL = 0.25
REGISTRATION_CHECK_INTERVAL = 10.0
"""Seconds between two checks that the registration exists: a chain that restarts can lose it."""


def wait_for_admission(context: NodeContext, group: int, pay_deposit: bool = False) -> tuple[str, int] | None:
    """Register the node's key for `group`, unless it is already admitted, and wait for the admitting record.

    Returns the worker's name and group, or None if a stop was requested. In a run with stake, a deposit is
    paid only if `pay_deposit` is true, and only once for a key and an account.
    """
    ledger, private_key, public_key = context.ledger, context.private_key, context.private_key.public.data
    assert ledger is not None
    try:
        context.first_round.scheme.load_public_key(public_key)
    except ProtocolViolation:
        signature = context.scenario.signature
        raise InputError(
            f"this run's workers sign with {signature}: create a key with --scheme {signature}"
        ) from None

    client, account = ledger.client, ledger.chain.account
    stake, key_digest = context.genesis_config.stake_terms, keccak(public_key)
    last_check_time = -math.inf
    while not (admission := client.find_admission(key_digest)):
        if client.is_finished():
            has_deposit = stake and get_deposit(client, key_digest, account).refund
            advice = ": dcm stake withdraw returns its deposit" if has_deposit else ""
            raise InputError(f"the run finished before this key was admitted{advice}")
        if time.monotonic() > last_check_time + REGISTRATION_CHECK_INTERVAL:
            last_check_time = time.monotonic()
            if stake and _check_no_exit(client, key_digest) is DepositStatus.NONE and not pay_deposit:
                raise InputError(
                    f"joining this run takes a deposit of {stake.deposit} wei from the account "
                    f"0x{account.hex()}. All of it is burned if the worker is silenced, and otherwise a fee "
                    f"of {stake.fee} wei: pass --pay-deposit to pay it"
                )
            registered = (
                (event.group, event.public_key, event.account) for event in client.get_registrations()
            )
            if (group, public_key, account) not in registered:
                domain = context.first_round.committee.codec.domain
                transport_key = derive_transport_key(private_key).public
                ledger.register_workers(
                    [Registration.create(domain, private_key, group, account, transport_key)], stake
                )
        if context.is_stop_requested():
            return None
        time.sleep(POLL_INTERVAL)
    if (round_number := client.get_silenced_workers().get(admission.worker)) is not None:
        raise InputError(
            f"this key belongs to {admission.worker}, which was permanently silenced in round {round_number}"
        )
    if stake:
        _check_no_exit(client, key_digest)
    membership = admission.worker, admission.group
    write_atomically(context.storage.path / ADMISSION_FILE, encode(membership))
    return membership


def read_stored_admission(state_directory: Path) -> tuple[str, int] | None:
    """Return an earlier result of `wait_for_admission`, or None if only the chain has it."""
    with suppress(FileNotFoundError, ProtocolViolation):
        return decode((state_directory / ADMISSION_FILE).read_bytes(), tuple[str, int])
    return None


def _check_no_exit(client: LedgerClient, key_digest: bytes) -> DepositStatus:
    """Return the status of the funding account's deposit. Raises InputError if it has requested its exit."""
    deposit = get_deposit(client, key_digest, client.backend.account)
    if deposit.unlock_time:
        raise InputError("this key has left the run with dcm stake exit: join with a new key")
    return deposit.status
