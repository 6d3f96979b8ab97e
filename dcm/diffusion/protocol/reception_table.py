"""Which messages each node received in each signed round, according to the recorded results."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.protocol.computation import NodeResult
from dcm.diffusion.protocol.reception_log import MAX_LOG_ENTRIES, unpack_entry
from dcm.numerics.array_types import BoolArray, IntArray


class RoundReceptions(NamedTuple):
    received: BoolArray  # per link
    is_unconfirmed: BoolArray  # per node: no result of its own states what it received
    is_assumed: BoolArray  # per node: nor does any other result


class ReceptionTable:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.reported_rounds = np.zeros(len(experiment.graph.names), dtype=np.int64)
        """Per node: the number of rounds up to and including that of its last result."""
        self._next_round = 0
        # By round and node index. A node that got no work request in a round has no entry.
        self._own_flags: defaultdict[int, dict[int, BoolArray]] = defaultdict(dict)
        self._relayed_flags: defaultdict[int, dict[int, BoolArray]] = defaultdict(dict)
        self._truncated_nodes: defaultdict[int, list[int]] = defaultdict(list)
        """By round: the nodes whose entry may be missing because their log was truncated."""

    def add_result(self, node_index: int, round_number: int, result: NodeResult) -> None:
        first_new_round, own_entries = int(self.reported_rounds[node_index]), {}
        for entry in result.log:
            entry_round, entry_node, _ = entry
            flags = unpack_entry(self._experiment, entry, round_number)
            if flags is None or entry_round < self._next_round:
                continue
            if entry_node == node_index:
                own_entries[entry_round] = flags
            elif flags[0] or entry_node not in self._relayed_flags[entry_round]:
                self._relayed_flags[entry_round][entry_node] = flags
        own_entries.update(result.received_history)
        for entry_round, flags in own_entries.items():
            if entry_round >= first_new_round:
                self._own_flags[entry_round][node_index] = flags
        if len(result.log) == MAX_LOG_ENTRIES:
            for missing_round in range(first_new_round, min(own_entries)):
                self._truncated_nodes[missing_round].append(node_index)
        self.reported_rounds[node_index] = round_number + 1

    def pop_round(self, polls: BoolArray) -> RoundReceptions:
        """Return the receptions of the next round, in which the links flagged in `polls` are polled."""
        experiment, round_number = self._experiment, self._next_round
        self._next_round += 1
        is_unconfirmed = self.reported_rounds <= round_number
        is_unconfirmed[self._truncated_nodes.pop(round_number, [])] = True
        relayed_flags = self._relayed_flags.pop(round_number, {})
        relayed_flags = {node: flags for node, flags in relayed_flags.items() if is_unconfirmed[node]}
        all_flags = self._own_flags.pop(round_number, {}) | relayed_flags
        receivers, senders = experiment.graph.links
        received, is_assumed = receivers == senders, is_unconfirmed.copy()
        for node_index, flags in all_flags.items():
            received[experiment.get_link_slice(node_index)] |= flags
        for node_index, flags in relayed_flags.items():
            is_assumed[node_index] = not flags[0]
        if is_assumed.any():
            received |= self._assume_receptions(received, polls, list(all_flags), is_assumed)
        return RoundReceptions(received, is_unconfirmed, is_assumed)

    def _assume_receptions(
        self, received: BoolArray, polls: BoolArray, listed_nodes: list[int], is_assumed: BoolArray
    ) -> BoolArray:
        """Return the links on which the nodes flagged in `is_assumed` are taken to have received a message.

        A node that no result mentions was disconnected. Any other node received the estimate of each
        connected neighbour that did not lose the node's own, because a partition blocks both directions.
        """
        (receivers, senders), is_peer_link = self._experiment.graph.links, self._experiment.is_peer_link
        is_listed = np.zeros_like(is_assumed)
        is_listed[listed_nodes] = True
        is_connected = is_listed.copy()
        is_connected[senders[received & is_peer_link]] = True
        is_reported_lost = polls & ~received & ~is_assumed[receivers]
        # A node sends a partial entry if it has lost the message of a foreign link.
        is_delivered = np.where(
            is_peer_link,
            is_connected[senders] & ~is_reported_lost[self._reverse_links],
            ~is_listed[receivers],
        )
        links: BoolArray = is_delivered & (is_assumed & is_connected)[receivers]
        return links

    @cached_property
    def _reverse_links(self) -> IntArray:
        """Per link: the index of the link in the opposite direction."""
        receivers, senders = self._experiment.graph.links
        reverse_links = np.empty(len(senders), np.int64)
        reverse_links[np.lexsort((senders, receivers))] = np.lexsort((receivers, senders))
        return reverse_links
