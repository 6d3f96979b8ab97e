from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.spatial.distance import cdist

from dcm.consensus.computation import ValidationStage
from dcm.znn.rules import screening
from dcm.znn.rules.screening import ScreeningContext
from dcm.znn.step_system import StepSystem

SEEDS = st.integers(0, 2**32)


def create_system(seed, condition=10.0, scale=1.0, noise=0.0):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 9)
    U, V = (np.linalg.qr(rng.normal(size=(size, size)))[0] for _ in range(2))
    A = scale * U @ np.diag(np.geomspace(1, 1 / condition, size)) @ V
    X, Q = rng.normal(size=(size, 2)), scale * rng.normal(size=(size, 2))
    return StepSystem(A, Q - A @ X, X, float(np.linalg.norm(Q)), noise), rng


def verify_steps(system, steps, stage=ValidationStage.SCREEN):
    accepted, marked, *_ = screening.verify(np.array(steps), ScreeningContext(lambda: system, stage))
    return accepted.tolist(), marked.tolist()


@given(SEEDS, st.sampled_from([1, 1e6, 1e12]), st.sampled_from([1e-8, 1, 1e8]))
def test_verify_accepts_honest_steps_from_lu_and_qr_solvers(seed, condition, scale):
    system, _ = create_system(seed, condition, scale)
    orthogonal, triangular = np.linalg.qr(system.A)
    accepted, _ = verify_steps(system, [system.solve(), np.linalg.solve(triangular, orthogonal.T @ system.b)])
    assert accepted == [True] * 2


@given(SEEDS, st.floats(-9, 149))
def test_verify_marks_biased_majority_at_any_magnitude(seed, exponent):
    system, _ = create_system(seed)
    steps = [system.solve()] + [system.solve() + 10**exponent] * 4
    assert verify_steps(system, steps) == ([True] + [False] * 4, [False] + [True] * 4)


@given(SEEDS)
def test_each_stage_confirms_previous_stage_decisions_despite_rounding(seed):
    system, rng = create_system(seed)
    entry_bound = system.compute_rounding_bounds(system.solve()[None])[0] / system.b.size**0.5
    multiples = rng.uniform(0, 20, 200)
    for stage, next_stage in pairwise(ValidationStage):
        steps = [system.solve(entry_bound * multiple) for multiple in multiples]
        masks = np.array(verify_steps(system, steps, stage))
        assert masks.any(axis=1).all()
        for offset in (-0.5, 0.5):
            perturbed_steps = [system.solve(entry_bound * (multiple + offset)) for multiple in multiples]
            next_masks = np.array(verify_steps(system, perturbed_steps, next_stage))
            assert (next_masks >= masks).all()
            assert next_stage > ValidationStage.AUDIT or not (next_masks[0] & next_masks[1]).any()


def test_verify_noise_allowance_is_the_chi_squared_quantile():
    system, rng = create_system(0, noise=0.01)
    noisy_steps = [system.solve(rng.normal(0, 0.01, system.b.shape)) for _ in range(2000)]
    assert all(verify_steps(system, noisy_steps)[0])
    threshold = 0.01 * np.sqrt(stats.chi2.isf(1e-7, system.b.size) / system.b.size)
    boundary_steps = [system.solve(0.999 * threshold), system.solve(1.001 * threshold)]
    assert verify_steps(system, boundary_steps) == ([True, False], [False, True])


@given(SEEDS, st.integers(1, 12))
def test_baseline_screens_match_their_definitions(seed, step_count):
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(step_count, 2, 2)) * rng.choice([1, 1, 1, 30], (step_count, 1, 1))
    vectors = steps.reshape(step_count, 4)
    assert screening.median(steps, None).step == pytest.approx(np.median(steps, axis=0))
    assert screening.trimmed_mean(steps, None).step == pytest.approx(stats.trim_mean(steps, 0.2))

    distances = np.linalg.norm(vectors - np.median(vectors, axis=0), axis=1)
    case = ScreeningContext(lambda: StepSystem(*[np.eye(2)] * 3, 1.0, 0.0), ValidationStage.SCREEN)
    assert (screening.cluster(steps, case).marked == (distances > 6 * np.median(distances))).all()

    faulty_count = step_count // 5
    neighbor_count = max(1, step_count - faulty_count - 2)
    scores = np.sort(cdist(vectors, vectors, "sqeuclidean"))[:, 1 : neighbor_count + 1].sum(axis=1)
    accepted = screening.multi_krum(steps, None).accepted
    assert accepted.sum() == step_count - faulty_count
    assert scores[accepted].max() <= scores[~accepted].min(initial=np.inf) * (1 + 1e-12)

    def sum_distances(point):
        return np.linalg.norm(vectors - point, axis=1).sum()

    minimum = optimize.minimize(sum_distances, vectors.mean(axis=0), method="BFGS").fun
    assert sum_distances(screening.geometric_median(steps, None).step.ravel()) <= minimum * (1 + 1e-3)


def test_geometric_median_of_coincident_majority_is_that_point():
    steps = np.array([np.ones((2, 2))] * 3 + [np.full((2, 2), 1e150), -np.eye(2)])
    assert np.array_equal(screening.geometric_median(steps, None).step, np.ones((2, 2)))


@pytest.mark.parametrize("stage", ValidationStage)
def test_huge_step_in_the_near_null_space_does_not_widen_its_tolerance(stage):
    A, b = np.diag([1, 1e-15]), np.array([[1.0], [0]])
    system = StepSystem(A, b, np.zeros((2, 1)), float(np.linalg.norm(b)), 0.0)
    assert verify_steps(system, [b, np.array([[1], [1e9]])], stage) == ([True, False], [False, True])


def test_krum_and_centered_clipping_match_the_examples_of_byzfl():
    steps = np.arange(1.0, 10).reshape(3, 3, 1)
    assert screening.krum(steps, None, trim=0.4).accepted.tolist() == [True, False, False]
    case = ScreeningContext(None, ValidationStage.SCREEN)
    assert screening.centered_clipping(steps, case, threshold=100).step.ravel().tolist() == [4, 5, 6]


@given(SEEDS, st.integers(4, 12), st.integers(1, 3))
def test_krum_and_centered_clipping_match_their_definitions(seed, step_count, iteration_count):
    rng = np.random.default_rng(seed)
    vectors, center = rng.normal(size=(step_count, 4)), rng.normal(size=4)
    steps = vectors.reshape(-1, 2, 2)
    scores = np.sort(cdist(vectors, vectors, "sqeuclidean"))[:, : step_count - step_count // 5 - 1].sum(
        axis=1
    )
    assert scores[screening.krum(steps, None).accepted] == pytest.approx([scores.min()])

    case = ScreeningContext(None, ValidationStage.SCREEN, state=center.reshape(2, 2))
    result = screening.centered_clipping(steps, case, threshold=2.0, iterations=iteration_count)
    for _ in range(iteration_count):
        center = center + np.mean([(x - center) * min(1, 2 / np.linalg.norm(x - center)) for x in vectors], 0)
    assert result.step.ravel() == pytest.approx(center)
    assert np.array_equal(result.state, result.step)
