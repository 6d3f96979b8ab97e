"""A run's deposits. Other packages take the chain's stake functions from here."""

import logging
from collections.abc import Iterable

from chain.stake import Deposit as Deposit
from chain.stake import DepositStatus as DepositStatus
from chain.stake import get_deposit as get_deposit
from chain.stake import get_deposits as get_deposits
from chain.stake import get_stake_terms as get_stake_terms
from chain.stake import request_exit as request_exit
from chain.stake import withdraw_deposit as withdraw_deposit
from dcm.errors import InputError
from dcm.runs.ledger import ChainError, LedgerClient
from dcm.workload.scenario import Scenario

_logger = logging.getLogger("dcm")


def check_chain_supports_stake(scenario: Scenario) -> None:
    """Raise InputError if `scenario` has stake, and its chain has no value or no time."""
    if scenario.stake.deposit and scenario.ledger_kind != "rpc":
        raise InputError(
            f"{scenario.origin}: stake needs a chain with value and time, not ledger = {scenario.ledger!r}: "
            "set ledger to a JSON-RPC URL, or pass web3="
        )


def recover_deposits(client: LedgerClient, key_digests: Iterable[bytes]) -> None:
    """Withdraw the sender's deposits for these keys, or start their exit delay if the run has not finished.

    A deposit that remains in the contract is logged as a warning, with the command that recovers it.
    """
    is_chain_available = True
    for key_digest in key_digests:
        remaining_steps = "dcm stake exit, then dcm stake withdraw"
        try:
            if is_chain_available:
                status = get_deposit(client, key_digest, client.backend.account).status
                if status is DepositStatus.ACTIVE:
                    request_exit(client, key_digest)
                elif status is DepositStatus.WITHDRAWABLE:
                    withdraw_deposit(client, key_digest)
                if status not in (DepositStatus.ACTIVE, DepositStatus.EXITING):
                    continue
                remaining_steps = "dcm stake withdraw after the exit delay"
        except ChainError as error:
            is_chain_available = False  # each further attempt could take a whole timeout
            _logger.warning("the deposits could not be recovered: %s", error)
        _logger.warning(
            "a deposit remains in the contract: run %s, with the arguments 0x%s --key 0x%s",
            *(remaining_steps, client.address.hex(), key_digest.hex()),
        )
