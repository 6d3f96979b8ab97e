"""Reads what the audit compares from the ledger. A node that is behind raises ChainError, never a finding.

A run on an external chain seals the block of its last round. The block's hash tells a reorganisation from
a node that lags, and identifies the transactions whose gas the summary adds up.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from dcm.consensus.faults import FaultKind
from dcm.consensus.round import Round
from dcm.runs.ledger import ChainError, LedgerConnection, has_equivocated


class LedgerCheck:
    def __init__(self, ledger: LedgerConnection, summary: Mapping[str, Any], is_external: bool) -> None:
        self._ledger = ledger
        self._summary = summary
        self._is_external = is_external
        block_number = summary.get("last_block", -1)
        self._last_block_number = block_number if is_external and 0 <= block_number < 2**63 else None
        self._may_be_behind = False
        self.digests = self._read_digests()
        """The digest of each recorded round."""

    def check_node_has_caught_up(self) -> None:
        """Raise ChainError if the rounds that `digests` lacks may be in blocks that the node lacks."""
        if self._may_be_behind:
            raise ChainError(
                f"the node does not have block {self._last_block_number}, which recorded the last round: "
                "wait for it to catch up, or use `dcm submit` if the chain was rolled back"
            )

    def get_silenced_workers(self) -> dict[str, int]:
        silenced_workers = self._ledger.client.get_silenced_workers()
        if (round_count := self._ledger.client.rounds()) < len(self.digests):
            raise ChainError(f"the ledger went from {len(self.digests)} to {round_count} rounds")
        return silenced_workers

    def describe_equivocations(self, last_round: Round) -> Iterator[str]:
        """Yield a note for each aggregator that the contract or the evidence holds conflicting votes of."""
        proven = {
            fault.aggregator for fault in last_round.faults if fault.kind is FaultKind.CONFLICTING_VOTES
        }
        for name, key in last_round.committee.served_keys.items():
            if has_equivocated(self._ledger.client, key.data):
                yield f"The contract has recorded conflicting votes of {name}."
            elif name in proven:
                yield f"The conflicting votes of {name} are not reported to the contract."

    def derive_gas(self) -> tuple[int | None, str | None]:
        """Return the value that the summary's `gas` must have, and the reason if that is not the chain's."""
        gas, stored_gas = self._ledger.client.get_gas_used(len(self.digests)), self._summary.get("gas")
        if self._is_external and stored_gas is None:
            return None, f"The gas: the summary was sealed without it. The chain gives {gas}."
        if gas != stored_gas and self._last_block_number is not None and not self._has_last_block():
            return stored_gas, (
                f"The summary's gas of {stored_gas}: its last block is no longer on the chain, "
                f"which now gives {gas}."
            )
        return gas, None

    def _read_digests(self) -> list[bytes]:
        client, expected_count = self._ledger.client, self._summary.get("rounds", 0)
        for _ in self._ledger.generate_attempts():
            if len(digests := client.get_record_digests()) >= expected_count:
                return digests
            if self._read_last_block_hash() is not None:  # Later reads are from that block or a newer one.
                return client.get_record_digests()
        self._may_be_behind = self._last_block_number is not None
        return digests

    def _has_last_block(self) -> bool:
        hashes = (self._read_last_block_hash() for _ in self._ledger.generate_attempts())
        block_hash = next(filter(None, hashes), None)
        return block_hash is not None and block_hash == self._summary.get("last_block_hash")

    def _read_last_block_hash(self) -> str | None:
        if self._last_block_number is None:
            return None
        block = self._ledger.chain.get_block(self._last_block_number)
        return None if block is None else block.hash.hex()
