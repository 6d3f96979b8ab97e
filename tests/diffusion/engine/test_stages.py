from dataclasses import replace
from typing import Literal

import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.sources.sample_source import SampleBlock
from dcm.numerics.vector_operations import copy_vector
from tests.diffusion.fixtures import build_experiment, load_scenario


class SourceWithMissingSamples:
    """Nodes with an even index always measure -3, and the others have no samples."""

    inputs, truth, scale = 3, None, 100.0

    def open_stream(self, random):
        def read_samples(round_count):
            readings = np.tile(np.where(np.arange(15) % 2, np.nan, -3.0), (round_count, 1))
            return SampleBlock(np.tile([1.0, 0, 0], (round_count, 15, 1)), readings, -2 * readings)

        return read_samples


@pytest.mark.parametrize("combine", ["uniform", "metropolis", "median", "correntropy", "s-dlms", "wsvdd"])
def test_non_finite_messages_are_rejected_under_every_rule(combine):
    statistics = run_trials(
        build_experiment({"attacks.1.kind": "non-finite", "estimator.combine": combine}), 2
    )
    assert statistics.compute_summary()["msd_db"] < -29
    assert statistics.rejected_share[statistics.attacked_share == 1].min() == 1


def test_adapt_rule_can_use_memory_settle_and_missing_samples():
    """The rule estimates the mean measurement from combined sums and counts."""

    def compute_mean(node):
        node.estimate[0] = node.shared[0] / max(node.shared[1], 1e-300)
        node.estimate[3] = node.memory[0, 0]

    @dcm.adapt_rule(
        shared=lambda shape: 2, estimate=lambda shape: 4, memory=lambda shape: (1, 1), settle=compute_mean
    )
    def running_sums(node, sample, *, weight: int = 1, sign: Literal["plus", "minus"] = "plus"):
        copy_vector(node.shared, node.message)
        if not np.isnan(sample.measurement):
            node.message[0] += weight * sample.measurement * (1 if sign == "plus" else -1)
            node.message[1] += 1
            node.memory[0, 0] += 1

    estimator = {"adapt": "running-sums", "combine": "metropolis", "weight": 2, "sign": "minus"}
    experiment = build_experiment(attacks=[], estimator=estimator, rounds=40)
    statistics = run_trials(replace(experiment, source=SourceWithMissingSamples()))
    assert statistics.first_estimates[:, 0] == pytest.approx(6)
    assert statistics.first_estimates[:2, 3].tolist() == [40, 0]
    assert statistics.error[0] == pytest.approx(36 * 8 / 15)
    assert statistics.compute_summary()["emse_db"] < -200
    with pytest.raises(dcm.InputError, match=r"'wsvdd' does not go with adapt = 'running-sums'.*metropolis"):
        load_scenario(estimator={"adapt": "running-sums", "combine": "wsvdd"})


def test_indirect_metropolis_equals_a_rule_that_reads_copies():
    """Messages are lost, and each node's own message is unusable in every fourth round."""

    @dcm.adapt_rule
    def intermittent(node, sample):
        for i in range(len(node.shared)):
            node.message[i] = node.shared[i] + sample.regressor[i]
        if (node.round + node.number) % 4 == 0:
            node.message[1] = np.inf

    @dcm.combine_rule(adapt="any")
    def copying_metropolis(node, inbox):
        for i in range(len(node.shared)):
            total = inbox.messages[0, i]
            for peer in range(1, len(inbox.heard)):
                if inbox.heard[peer]:
                    total += inbox.metropolis[peer] * (inbox.messages[peer, i] - inbox.messages[0, i])
            node.shared[i] = total

    def compute_estimates(combine):
        experiment = build_experiment(attacks=[], estimator={"adapt": "intermittent", "combine": combine})
        trial = Trial(replace(experiment, loss=0.3), 0)
        trial.run_blocks(30)
        return trial.arrays.estimates

    expected = compute_estimates("copying-metropolis")
    assert np.isfinite(expected).all()
    assert compute_estimates("metropolis").tobytes() == expected.tobytes()


def test_before_function_replaces_the_measurement():
    def discard_measurement(node, sample):
        return np.nan

    @dcm.combine_rule(before=discard_measurement)
    def without_samples(node, inbox):
        dcm.average(node, inbox)

    experiment = build_experiment(attacks=[], estimator__combine="without-samples", rounds=5)
    assert not run_trials(experiment).first_estimates.any()
