"""Causal message logging (Alvisi and Marzullo, 1998), so that the records determine the signed trial.

A node's estimate depends on which messages each of its predecessors received. A predecessor's own result may
miss the record, so a node attaches the receptions that it does not know to be recorded to what it sends. Its
neighbours relay them in their results. Without faults the log is empty.
"""

from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.messages.serialization import Count
from dcm.numerics.array_types import BoolArray

MAX_LOG_ENTRIES = 128
"""A log keeps its newest entries, so a log of this length may be truncated."""

type LogEntry = tuple[Count, Count, bytes]
"""A round, a node's index, and the packed flags of the links on which the node received a message.

The first flag, of the node's link to itself, is unset in a partial entry, which has only the foreign links.
"""
type LogEntries = Annotated[tuple[LogEntry, ...], msgspec.Meta(max_length=MAX_LOG_ENTRIES)]


def pack_flags(flags: BoolArray) -> bytes:
    return np.packbits(flags).tobytes()


def unpack_entry(experiment: Experiment, entry: LogEntry, latest_round: int) -> BoolArray | None:
    """Return the flags of `entry`, or None if it is invalid."""
    round_number, node_index, mask = entry
    if round_number > latest_round or node_index >= len(experiment.graph.names):
        return None
    link_count = len(experiment.get_neighbours(node_index))
    if len(mask) != (link_count + 7) // 8:
        return None
    return np.unpackbits(np.frombuffer(mask, np.uint8), count=link_count).view(np.bool_)


class ReceptionLog:
    """The log of one node. It is cleared whenever a record holds the node's result, and so the log."""

    def __init__(self, experiment: Experiment, node_index: int) -> None:
        self._experiment = experiment
        self._node_index = node_index
        self._masks: dict[tuple[int, int], bytes] = {}

    def add_own_entry(self, round_number: int, received: BoolArray) -> None:
        self._masks[round_number, self._node_index] = pack_flags(received)

    def add_relayed_entries(self, entries: Iterable[LogEntry], latest_round: int) -> None:
        """Ignore invalid entries, and those about this node, for which it would be held accountable."""
        for entry in entries:
            key, mask = entry[:2], entry[2]
            # A complete mask has its first bit set, so it is greater than a partial one.
            is_new = key[1] != self._node_index and mask > self._masks.get(key, b"")
            if is_new and unpack_entry(self._experiment, entry, latest_round) is not None:
                self._masks[key] = mask

    def truncate_entries(self) -> LogEntries:
        """Keep the newest `MAX_LOG_ENTRIES` entries, and return them."""
        if not self._masks:
            return ()
        self._masks = dict(sorted(self._masks.items())[-MAX_LOG_ENTRIES:])
        return tuple((*key, mask) for key, mask in self._masks.items())

    def clear_entries(self) -> None:
        self._masks.clear()
