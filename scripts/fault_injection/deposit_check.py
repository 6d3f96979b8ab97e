"""Which deposits the real contract burns, for a run that may have had no ledger.

The run's admissions and silencings are certified again, and submitted to a Ledger with stake on py-evm. Each
joining worker pays a deposit first, and tries to withdraw it after the final record.
"""

from collections.abc import Iterable
from functools import cache

from staked_ledger import DEPOSIT, FEE, StakedLedger
from web3 import EthereumTesterProvider, Web3

from chain.recursion_limit import preserve_recursion_limit
from dcm.consensus.record import Admission, Record
from dcm.messages.keys import keccak

type _MembershipChange = tuple[tuple[str, ...], tuple[str, ...]]
"""The aliases of the joining workers that a record admits, and of those that it silences."""


def find_burned_deposits(records: Iterable[Record]) -> set[str]:
    """Return the workers that `records` admit, and whose deposit, less the fee, is not refunded."""
    aliases: dict[str, str] = {}
    changes: list[_MembershipChange] = []
    for record in records:
        admitted = tuple(aliases.setdefault(entry.worker, str(len(aliases))) for entry in record.admitted)
        silenced = tuple(aliases[name] for name in record.silenced if name in aliases)
        if admitted or silenced:
            changes.append((admitted, silenced))
    return {name for name, alias in aliases.items() if alias in _replay_changes(tuple(changes))}


@cache  # With aliases for names, and without round numbers, most runs of a campaign repeat an earlier case.
def _replay_changes(changes: tuple[_MembershipChange, ...]) -> frozenset[str]:
    with preserve_recursion_limit():
        web3 = Web3(EthereumTesterProvider())
    ledger = StakedLedger(web3, aggregator_count=1)
    key_digests = {name: keccak(name.encode()) for admitted, _ in changes for name in admitted}
    registrations = [(1, name.encode(), b"") for name in key_digests]
    ledger.send_transaction("register", registrations, value=DEPOSIT * len(registrations))
    records = [
        ledger.append_record([Admission(name, 1, key_digests[name]) for name in admitted], silenced)
        for admitted, silenced in changes
    ]
    ledger.submit_records([*records, ledger.append_record(is_final=True)])
    return frozenset(name for name, key_digest in key_digests.items() if not _try_refund(ledger, key_digest))


def _try_refund(ledger: StakedLedger, key_digest: bytes) -> bool:
    previous_balance = ledger.web3.eth.get_balance(ledger.address)
    try:
        ledger.send_transaction("withdrawDeposit", key_digest)
    except RuntimeError:
        return False
    return previous_balance - ledger.web3.eth.get_balance(ledger.address) == DEPOSIT - FEE
