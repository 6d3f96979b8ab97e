import numba
import pytest

from dcm.diffusion.engine import numba_types
from dcm.diffusion.engine.compiler import compile_round
from dcm.diffusion.engine.forgery import find_attacked_links
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.engine.trial_inputs import get_round_inputs
from tests.diffusion.fixtures import MIXED_ATTACKS, build_experiment


@pytest.mark.parametrize("attacks", [MIXED_ATTACKS["attacks"], MIXED_ATTACKS["attacks"][::2]])
def test_block_size_changes_no_bit(attacks):
    single_block, many_blocks = (Trial(build_experiment(MIXED_ATTACKS, attacks=attacks), 3) for _ in range(2))
    single_block.run_until(200)
    for stop_round in (1, 2, 31, 79, 80, 81, 150, 200):
        many_blocks.run_until(stop_round)
    assert single_block.accumulator.errors.tobytes() == many_blocks.accumulator.errors.tobytes()


def test_running_past_the_last_round_raises():
    with pytest.raises(IndexError, match="round 10 is out of range for a trial of 10 rounds"):
        Trial(build_experiment(rounds=10), 0).run_until(11)


@pytest.mark.parametrize("overrides", [MIXED_ATTACKS, {"attacks": []}])
def test_arguments_match_the_declared_numba_types(overrides):
    """Compiled code is entered without a type check."""
    experiment = build_experiment(overrides)
    trial = Trial(experiment, 0)
    block = trial.inputs.generate_block(5)
    attacked_links = find_attacked_links(experiment, trial.inputs.attack_schedule.attackers)
    arguments = trial.arrays, block, compile_round(experiment).table, attacked_links, trial.accumulator
    assert tuple(map(numba.typeof, arguments)) == numba_types.ROUND_LOOP.args
    assert numba.typeof(get_round_inputs(block, 4)) == numba_types.ROUND_INPUTS
