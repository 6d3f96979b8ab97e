"""Generates the samples, message losses, random draws and attacks of a trial from its seed."""

from typing import Any, NamedTuple

import numpy as np

from dcm.diffusion.engine.arrays import RoundInputs
from dcm.diffusion.engine.attack_schedule import AttackSchedule
from dcm.diffusion.engine.forgery import ForgeryBlock
from dcm.diffusion.experiment import DRAW_STREAM, LOSS_STREAM, SAMPLE_STREAM, Experiment, create_random_stream
from dcm.numerics.array_types import BoolArray, FloatArray

BLOCK_ELEMENTS = 300_000  # large enough to amortise a call from Python, small enough for the CPU cache


class InputBlock(NamedTuple):
    """The inputs of consecutive rounds, one row each. From `limits` on, a single row may apply to all."""

    first_round: int
    regressors: FloatArray
    measurements: FloatArray
    noiseless: FloatArray  # the reference for predictions; empty if weights are compared with the true ones
    limits: FloatArray
    lost: BoolArray
    draws: FloatArray
    corrupt: BoolArray
    forgeries: ForgeryBlock


def get_row_index(array: Any, round_index: int) -> int:
    return min(round_index, len(array) - 1)


def get_round_inputs(block: InputBlock, round_index: int) -> RoundInputs:
    return RoundInputs(
        block.first_round + round_index,
        block.regressors[round_index],
        block.measurements[round_index],
        block.limits[get_row_index(block.limits, round_index)],
        block.lost[get_row_index(block.lost, round_index)],
        block.draws[get_row_index(block.draws, round_index)],
        block.corrupt[get_row_index(block.corrupt, round_index)],
    )


class TrialInputGenerator:
    def __init__(self, experiment: Experiment, trial_index: int) -> None:
        seed, source, (receivers, senders) = experiment.seed, experiment.source, experiment.graph.links
        self._read_samples = source.open_stream(create_random_stream(seed, trial_index, SAMPLE_STREAM))
        self._loss_stream = create_random_stream(seed, trial_index, LOSS_STREAM) if experiment.loss else None
        needs_draws = experiment.combine_traits.get("draws")
        self._draw_stream = create_random_stream(seed, trial_index, DRAW_STREAM) if needs_draws else None
        self._link_count = len(senders)
        self._shared_limits = np.full((1, len(experiment.graph.names), 2), experiment.limits, np.float64)
        self._loss_probabilities = experiment.loss * (receivers != senders)
        self.attack_schedule = AttackSchedule(experiment, trial_index)
        self.next_round = 0
        elements_per_round = self._link_count + len(experiment.graph.names) * (source.inputs + 2)
        self.rounds_per_block = max(1, BLOCK_ELEMENTS // elements_per_round)

    def generate_block(self, round_count: int) -> InputBlock:
        first_round = self.next_round
        self.next_round += round_count
        # Compiled code is entered without a type check, so enforce the dtype and the memory layout.
        regressors, measurements, noiseless, limits = (
            np.require(np.empty((0, 0)) if array is None else array, np.float64, ["C", "W"])
            for array in self._read_samples(round_count)
        )
        limits = limits if limits.size else self._shared_limits
        shape, single_row = (round_count, self._link_count), (1, self._link_count)
        if self._loss_stream:
            lost = self._loss_stream.random(shape) < self._loss_probabilities
        else:
            lost = np.zeros(single_row, np.bool_)
        draws = self._draw_stream.random(shape) if self._draw_stream else np.zeros(single_row)
        corrupt, forgeries = self.attack_schedule.apply_attacks(first_round, regressors, measurements)
        return InputBlock(
            first_round, regressors, measurements, noiseless, limits, lost, draws, corrupt, forgeries
        )
