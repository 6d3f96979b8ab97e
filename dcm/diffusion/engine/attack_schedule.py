"""Draws the attackers of a trial, and computes what they do in each block of rounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcm.diffusion.engine.forgery import ECHO, OFFSET, SCALE, ForgeryBlock
from dcm.diffusion.experiment import ATTACK_STREAM, Experiment, create_random_stream
from dcm.diffusion.rules.attacks import AttackSettings, Forgery
from dcm.numerics.array_types import BoolArray, FloatArray, IntArray


class _ScheduledAttack(NamedTuple):
    settings: AttackSettings
    create_forgery: Callable[[FloatArray], Forgery]
    nodes: IntArray
    constant_draws: FloatArray  # used unless `settings.redraw`
    random: np.random.Generator


class AttackSchedule:
    def __init__(self, experiment: Experiment, trial_index: int) -> None:
        graph = experiment.graph
        self.attackers = np.zeros(len(graph.names), dtype=np.bool_)
        self._attacks: list[_ScheduledAttack] = []
        for attack_index, settings in enumerate(experiment.attacks):
            random = create_random_stream(experiment.seed, trial_index, ATTACK_STREAM, attack_index)
            nodes = graph.find_nodes(settings.nodes)
            if settings.count:
                nodes = np.sort(random.choice(nodes, settings.count, replace=False))
            draws = random.standard_normal(
                (1, 1 if settings.collude else len(nodes), experiment.source.inputs)
            )
            create_forgery = settings.bind_rule(settings.get_rules()[0])
            self._attacks.append(_ScheduledAttack(settings, create_forgery, nodes, draws, random))
            self.attackers[nodes] = True
        self.attacker_indices = np.cumsum(self.attackers) - 1
        """Per attacker node: its column in a `ForgeryBlock`."""
        self._attacker_count = int(self.attackers.sum())
        # Per link: its column in the flags of `apply_attacks`. A forgery reaches only a node's neighbours.
        self._flag_columns = graph.links[1] + len(graph.names) * experiment.is_peer_link

    @np.errstate(over="ignore", invalid="ignore")
    def apply_attacks(
        self, first_round: int, regressors: FloatArray, measurements: FloatArray
    ) -> tuple[BoolArray, ForgeryBlock]:
        """Falsify a block's measurements in place. Return the corrupt links of each round, and the forgeries.

        Both have a single row if the attacks are constant over the block.
        """
        round_count, node_count, input_count = regressors.shape
        is_changing = any(
            settings.redraw or first_round < settings.start + settings.ramp for settings, *_ in self._attacks
        )
        shape = (round_count if is_changing else 1, self._attacker_count)
        block = ForgeryBlock(
            np.zeros(shape, np.bool_), np.zeros((*shape, OFFSET + input_count)), np.ones(shape)
        )
        block.coefficients[..., SCALE] = 1.0
        # Per node: whether its own copy of its message is corrupt, then whether its neighbours' copies are.
        flags = np.zeros((shape[0], 2, node_count), np.bool_)
        for settings, create_forgery, nodes, draws, random in self._attacks:
            start = max(0, settings.start - first_round)
            if start >= round_count:
                continue
            ages = np.arange(first_round + start, first_round + shape[0]) - settings.start + 1
            strength = np.minimum(1.0, ages / max(1, settings.ramp))[:, None, None]
            forgery = create_forgery(
                random.standard_normal((len(ages), *draws.shape[1:])) if settings.redraw else draws
            )
            if forgery.data is not None:
                flags[start:, :, nodes] = True
                vectors = strength * forgery.data
                measurements[start:, nodes] += sum(
                    regressors[start:, nodes, i] * vectors[..., i] for i in range(input_count)
                )
            if forgery.offset is not None:
                flags[start:, 1, nodes] = True
                entries = np.s_[start:, self.attacker_indices[nodes]]
                block.is_active[entries] = True
                # Attacks on the same node compose: this one forges the output of the previous ones.
                composed = forgery.scale * block.coefficients[entries]
                composed[..., ECHO] += forgery.echo
                composed[..., OFFSET:] += strength * forgery.offset
                block.coefficients[entries] = composed
                block.confidence[entries] *= 1.0 + strength[..., 0] * (forgery.confidence - 1.0)
        return flags.reshape(shape[0], -1).take(self._flag_columns, axis=1), block
