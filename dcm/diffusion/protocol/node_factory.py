"""Creates the signed nodes of one process, feeds them the inputs of trial 1, and wraps the attacked ones."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property

from dcm.consensus.quorum import Committee
from dcm.diffusion.engine.trial_inputs import InputBlock, TrialInputGenerator, get_round_inputs
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.protocol.attacked_node import AttackedNode
from dcm.diffusion.protocol.node import DiffusionNode
from dcm.messages.keys import PublicKey
from dcm.messages.node import Node


class NodeFactory:
    """Create all nodes before any of them starts a round."""

    def __init__(self, experiment: Experiment, round_count: int) -> None:
        self._experiment = experiment
        self._round_count = round_count
        self._reader_count = 0
        self._unread_blocks: dict[int, tuple[InputBlock, int]] = {}
        """By round: its inputs, and the number of readers that have yet to read them."""

    @cached_property
    def _generator(self) -> TrialInputGenerator:
        return TrialInputGenerator(self._experiment, 0)

    def has_created_nodes(self) -> bool:
        return self._reader_count > 0

    def create_node(
        self, name: str, aggregator_name: str, committee: Committee, keys: Mapping[str, PublicKey]
    ) -> Node:
        experiment, schedule = self._experiment, self._generator.attack_schedule
        node_index = experiment.graph.node_indices[name]
        neighbours = experiment.get_neighbours(node_index)
        # An attacker eavesdrops on its neighbours' results.
        eavesdroppers = {
            experiment.graph.names[index] for index in neighbours[schedule.attackers[neighbours]]
        }
        inputs = (get_round_inputs(block, 0) for block in self._open_reader())
        node = DiffusionNode(
            name, aggregator_name, committee, keys, experiment, inputs, self._round_count, eavesdroppers
        )
        if not schedule.attackers[node_index]:
            return node
        forgeries = (block.forgeries for block in self._open_reader())
        attacker_index = int(schedule.attacker_indices[node_index])
        return AttackedNode(node, forgeries, attacker_index, experiment.estimator.pools_fits)

    def _open_reader(self) -> Iterator[InputBlock]:
        self._reader_count += 1
        return map(self._read_block, itertools.count())

    def _read_block(self, round_number: int) -> InputBlock:
        if round_number == self._generator.next_round:
            self._unread_blocks[round_number] = self._generator.generate_block(1), self._reader_count
        block, unread_count = self._unread_blocks.pop(round_number)
        if unread_count > 1:
            self._unread_blocks[round_number] = block, unread_count - 1
        return block
