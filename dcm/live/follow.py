"""`dcm follow`: a run's results, read from its contract's events by a consumer that has no key."""

import time
from collections.abc import Generator
from pathlib import Path

from dcm.consensus.stream import StreamEnding, find_ending
from dcm.errors import InputError, ProtocolViolation
from dcm.live.ledger_lookup import open_ledger
from dcm.live.source_driver import StreamEnded
from dcm.messages.record_body import RecordBody
from dcm.runs.chain_endpoints import Endpoint, Web3Object, select_endpoint
from dcm.runs.ledger import RoundEvent
from dcm.workload.streams import StreamResult

POLL_INTERVAL = 0.2
"""Seconds between two requests to a chain that has no new round."""


def follow_results(
    source: str | Path, *, rpc: str | None = None, web3: Web3Object | None = None, from_round: int = 0
) -> Generator[StreamResult]:
    """Yield each recorded round from `from_round` on, and wait for the next until the final record.

    `source` is a roster, its directory, or the contract's address. The chain is that of the URL `rpc`, or of
    `web3`. The contract has verified each round's certificate; the node is trusted to relay its events.
    Raises StreamEnded if a timeout or the source's equivocation has stopped a stream.
    """
    if from_round < 0:
        raise InputError(f"from_round must be at least 0, not {from_round}")
    return _poll_results(source, select_endpoint(rpc, web3), from_round)


def _poll_results(source: str | Path, endpoint: Endpoint | None, next_round: int) -> Generator[StreamResult]:
    with open_ledger(source, endpoint) as client:
        while True:
            for event in client.iterate_rounds(next_round):
                if result := _decode_result(event):
                    yield result
                if event.final:
                    return
                next_round = event.round + 1
            if client.is_finished() and (round_count := client.rounds()) <= next_round:
                if round_count < next_round:
                    raise InputError(
                        f"from_round is {next_round}, and the run has ended with round {round_count - 1}"
                    )
                return
            time.sleep(POLL_INTERVAL)


def _decode_result(event: RoundEvent) -> StreamResult | None:
    """Return None for a stream's end marker, and for a round that precedes a federated fit."""
    try:
        body = RecordBody.decode(event.body, None)
    except ProtocolViolation as violation:
        raise InputError(f"the record of round {event.round} is malformed: {violation}") from None
    if (ending := find_ending(event.final, body.extra_data)) is StreamEnding.COMPLETE:
        return None
    if ending:
        raise StreamEnded(f"the run stopped in round {event.round}: {ending.describe()}")
    if not (body.weights.size or body.solution.size):
        if event.final:
            raise InputError("the run has ended without a reliable solution on the chain: use `dcm show`")
        return None
    if not body.weights.size:
        raise InputError("this run's records have no weighted solution to follow: use `dcm show`")
    if not body.solution.size:
        raise InputError(
            "this run's solution is too large for the chain, which holds only its digest: "
            "read it from the source's output or an aggregator's run directory"
        )
    return StreamResult.from_body(event.round, event.digest, body)
