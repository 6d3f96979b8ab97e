"""One compiled trial of the whole graph."""

from collections.abc import Callable

import numpy as np

from dcm.diffusion.engine.arrays import ErrorAccumulator, create_node_arrays
from dcm.diffusion.engine.background import BackgroundExecutor, InterruptibleFunction, wait_for_result
from dcm.diffusion.engine.forgery import add_forgery_rows, find_attacked_links
from dcm.diffusion.engine.trial_inputs import InputBlock, TrialInputGenerator
from dcm.diffusion.experiment import Experiment
from dcm.numerics.array_types import BoolArray

type ProgressCallback = Callable[[int, int], None]
"""Called with the number of completed rounds and the total."""


class Trial:
    """A trial that was interrupted has stopped in the middle of a round, and cannot be continued."""

    def __init__(self, experiment: Experiment, trial_index: int) -> None:
        from dcm.diffusion.engine.compiler import compile_round

        self.inputs = TrialInputGenerator(experiment, trial_index)
        self.progress: ProgressCallback | None = None
        """`run_until` reports to it."""
        self._compiled_round = compile_round(experiment)
        self._run_rounds = self._compiled_round.compile_round_loop()
        self._run_rounds_interruptibly = InterruptibleFunction(self._run_rounds)
        attackers, truth = self.inputs.attack_schedule.attackers, experiment.source.truth
        self._attacked_links = find_attacked_links(experiment, attackers)
        self.arrays = add_forgery_rows(create_node_arrays(experiment), self._attacked_links)
        self.accumulator = ErrorAccumulator(
            truth=np.zeros((0, 0)) if truth is None else np.array(truth, dtype=np.float64, order="C"),
            honest=~attackers,
            errors=np.zeros((experiment.rounds, 2)),
            steady_state_start=experiment.steady_state_start,
            steady_state_sum=np.zeros_like(self.arrays.estimates),
            completed_rounds=np.zeros(1, np.int64),
        )

    @property
    def completed_rounds(self) -> int:
        """Another thread may read it while a block runs."""
        return int(self.accumulator.completed_rounds[0])

    def run_until(self, stop_round: int) -> None:
        """Run the remaining rounds before `stop_round`, interruptibly."""

        def report_progress() -> None:
            if self.progress:
                self.progress(self.completed_rounds, stop_round)

        with BackgroundExecutor(1, self.arrays.is_cancelled) as executor:
            wait_for_result(executor.submit(lambda: self.run_blocks(stop_round)), report_progress)

    def run_round(self, lost: BoolArray) -> None:
        """Run one round, interruptibly, in which exactly the links flagged in `lost` lose their message."""
        block = self.inputs.generate_block(1)._replace(lost=np.array([lost], dtype=np.bool_))
        self._call_round_loop(self._run_rounds_interruptibly, block)

    def run_blocks(self, stop_round: int) -> None:
        """Run the remaining rounds before `stop_round` on the calling thread, unless they are cancelled."""
        while (remaining := stop_round - self.inputs.next_round) > 0 and not self.arrays.is_cancelled[0]:
            self.run_block(self.inputs.generate_block(min(remaining, self.inputs.rounds_per_block)))

    def run_block(self, block: InputBlock) -> None:
        self._call_round_loop(self._run_rounds, block)

    def _call_round_loop(self, round_loop: Callable[..., None], block: InputBlock) -> None:
        stop_round, round_count = block.first_round + len(block.measurements), len(self.accumulator.errors)
        if stop_round > round_count:
            raise IndexError(f"round {stop_round - 1} is out of range for a trial of {round_count} rounds")
        round_loop(self.arrays, block, self._compiled_round.table, self._attacked_links, self.accumulator)
