"""Replacements of aggregators and reports of equivocation. A Ledger of format 1 has neither."""

from collections.abc import Iterable

from chain.client import LedgerClient
from chain.retries import generate_attempts
from chain.types import ChainError, Equivocation, Replacement


def get_current_aggregators(client: LedgerClient) -> tuple[bytes, ...]:
    """Return the addresses that certify the next record, in group order."""
    return client.get_addresses("currentAggregators" if client.build.has_accountability else "aggregators")


def get_replacements(client: LedgerClient) -> dict[int, tuple[Replacement, ...]]:
    """Return the replacements that each record lists, by round. Each call scans the whole chain."""
    if not client.build.has_accountability:
        return {}
    successors = {*get_current_aggregators(client)} - {*client.get_addresses("aggregators")}
    if not successors:
        return {}
    for _ in generate_attempts(client.backend.lag_timeout):  # A node may omit logs without an error.
        logs = client.get_logs("ReplacementsRecorded", client.block)
        replacements = {int.from_bytes(log.topics[1]): client.build.decode_replacements(log) for log in logs}
        if successors <= {entry.successor for entries in replacements.values() for entry in entries}:
            return replacements
    raise ChainError("the node returned no log of an aggregator's replacement: it is behind, or omits logs")


def report_equivocation(client: LedgerClient, equivocation: Equivocation) -> None:
    """Record the signer of two conflicting votes. A repeated report succeeds, and has no effect."""
    client.send_transaction("reportEquivocation", *equivocation)


def has_equivocated(client: LedgerClient, address: bytes) -> bool:
    return client.build.has_accountability and bool(client.call_function("hasEquivocated", address)[0])


def get_equivocators(client: LedgerClient, addresses: Iterable[bytes]) -> dict[bytes, int]:
    """Return the round of the first reported equivocation of each of `addresses` that has one."""
    signers = [address for address in addresses if has_equivocated(client, address)]
    if not signers:
        return {}
    for _ in generate_attempts(client.backend.lag_timeout):
        codec, logs = client.build.codec, client.get_logs("EquivocationReported", client.block)
        rounds = {
            log.topics[1][-20:]: codec.decode_event("EquivocationReported", log.data)[1] for log in logs
        }
        if rounds.keys() >= {*signers}:
            return {signer: rounds[signer] for signer in signers}
    raise ChainError("the node returned no log of a reported equivocation: it is behind, or omits logs")
