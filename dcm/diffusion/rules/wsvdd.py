"""W-SVDD, the combine rule of the resilient-estimation paper.

It fits a sphere to recent estimates, retrains it on a trigger, and polls neighbours by reputation.

The state has three parts. The history has a row per peer for each of the last `window + 1` rounds: an
estimate, and a score that is 1 if it was accepted, -1 if rejected and 0 if not received. The SVDD model
follows. The last two rows hold the model's gamma and the mean squared length of the node's own updates, then
the model's rho and its number of support vectors.
"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from dcm.diffusion.kernel_types import Inbox, NodeState, RuleDimensions
from dcm.diffusion.rules.weighted_average import average
from dcm.diffusion.sources.linear import LinearSource
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.numerics.array_types import FloatArray
from dcm.numerics.svdd_solver import compact_support_vectors, compute_radius_excess, fit_svdd
from dcm.numerics.vector_operations import compute_squared_distance, copy_vector
from dcm.registry import combine_rule

RHO_COLUMN, SUPPORT_COUNT_COLUMN = range(2)  # of the state's last row
GAMMA_COLUMN, UPDATE_POWER_COLUMN = range(2)  # of the row before it

REFERENCE_GAMMA = 50.0  # the paper's
REFERENCE_WEIGHT_POWER = 0.5914  # of the data of `resilient-diffusion`, on which that gamma was tested
REFERENCE_NOISE_SPREAD = 0.0018  # likewise
MAX_GAMMA_RATIO = 1e12  # of the default `gamma` to the default `min_gamma`; it applies to noiseless data
KERNEL_EXPONENT = 0.05  # gamma times the mean squared length of an update, between `min_gamma` and `gamma`
UPDATE_POWER_RATE = 0.1  # the weight of the latest update in that mean
RETRAIN_GAMMA_RATIO = 2.0  # a model is retrained once gamma has grown by this factor


def _compute_weight_power(source: SampleSource) -> float:
    """Return E[d^2] / E[u_i^2], which has the units of a squared distance between two estimates."""
    if not isinstance(source, LinearSource):
        return source.scale * source.inputs / source.trace
    # Medians, so that a few nodes with unusual sensors do not set the kernel width of all.
    noise_power = np.median(source.noise_variance) / np.median(source.input_variance)
    return float(np.median((source.optima**2).sum(axis=1)) + noise_power)


def _compute_noise_spread(source: SampleSource, step: float) -> float:
    """Return the steady-state MSD of one LMS filter with a small step. It does not depend on the truth."""
    return step * source.inputs * source.typical_noise_variance / 2


def _resolve_gamma(arguments: dict[str, Any], source: SampleSource) -> dict[str, Any]:
    """Fill in `gamma` and `min_gamma`, rounded to six digits so that they are the same on every machine."""
    gamma, min_gamma = arguments["gamma"], arguments["min_gamma"]
    if gamma is not None:
        return arguments | {"min_gamma": min_gamma or gamma}
    power, spread = _compute_weight_power(source), _compute_noise_spread(source, arguments["step"])
    initial_gamma = REFERENCE_GAMMA * (REFERENCE_WEIGHT_POWER / power if 1e-280 < power < 1e280 else 1)
    gamma = MAX_GAMMA_RATIO * initial_gamma
    if spread > 0:
        gamma = min(gamma, REFERENCE_GAMMA * REFERENCE_NOISE_SPREAD / spread)
    gamma, initial_gamma = float(f"{gamma:.6g}"), float(f"{initial_gamma:.6g}")
    return arguments | {"gamma": gamma, "min_gamma": min_gamma or min(gamma, initial_gamma)}


def _count_training_points(dimensions: RuleDimensions) -> int:
    """The largest training set: the whole history, and the current messages."""
    return int(dimensions.settings["window"] + 2) * dimensions.peers


def _get_state_shape(dimensions: RuleDimensions) -> tuple[int, int]:
    return 2 * _count_training_points(dimensions) - dimensions.peers + 2, dimensions.inputs + 1


def _get_scratch_shape(dimensions: RuleDimensions) -> tuple[int, int]:
    point_count = _count_training_points(dimensions)
    return point_count + 3, point_count


@combine_rule(state=_get_state_shape, scratch=_get_scratch_shape, draws=True, prepare=_resolve_gamma)
def wsvdd(
    node: NodeState,
    inbox: Inbox,
    *,
    poll: Annotated[float, Field(gt=0, le=1)] = 1.0,
    gamma: PositiveFloat | None = None,
    min_gamma: PositiveFloat | None = None,
    penalty: PositiveFloat = 0.4,
    memory_weight: PositiveFloat = 0.9,
    fresh_weight: PositiveFloat = 0.4,
    window: Annotated[int, Field(ge=0, le=100)] = 2,
    slack: NonNegativeFloat = 0.05,
) -> None:
    """Average the estimates within `slack` of the sphere.

    The paper has no such margin; without it, most new honest estimates are rejected.
    """
    assert gamma is not None
    assert min_gamma is not None
    peer_count, size = len(inbox.heard), len(node.shared)
    assert node.state.shape[1] == size + 1  # lets the compiler unroll the distance loops
    history_rows = (window + 1) * peer_count
    history, model, model_info = node.state[:history_rows], node.state[history_rows:-2], node.state[-1]
    kernel_info = node.state[-2]
    next_gamma = _update_gamma(node, inbox, kernel_info, min_gamma, gamma) if min_gamma < gamma else gamma
    if node.round == 0:
        # An empty history would accept the first messages and stay poisoned, so it starts with w(0).
        for age in range(window + 1):
            history[age * peer_count, size] = 1.0
        _select_polled_peers(history, inbox, poll, node.scratch[0])
        for peer in range(peer_count):
            inbox.heard[peer] = inbox.heard[peer] and inbox.polls[peer]

    for retrain_count in range(2):
        received_count = rejected_count = 0
        for peer in range(peer_count):
            inbox.trust[peer] = 0.0
            if inbox.heard[peer]:
                received_count += 1
                support = model[: int(model_info[SUPPORT_COUNT_COLUMN])]
                excess = compute_radius_excess(
                    support, model_info[RHO_COLUMN], kernel_info[GAMMA_COLUMN], inbox.messages[peer]
                )
                if excess <= slack:
                    inbox.trust[peer] = 1.0
                else:
                    rejected_count += 1
        is_model_current = next_gamma < RETRAIN_GAMMA_RATIO * kernel_info[GAMMA_COLUMN]
        has_model = is_model_current and model_info[SUPPORT_COUNT_COLUMN] > 0
        # Eq. 20, with half of the received messages: half of all neighbours is unreachable if few are polled.
        if retrain_count or (has_model and 2 * rejected_count < received_count):
            break
        point_count = _build_training_set(
            history, inbox, penalty * memory_weight, penalty * fresh_weight, model
        )
        kernel_info[GAMMA_COLUMN] = next_gamma
        model_info[RHO_COLUMN] = fit_svdd(model[:point_count], next_gamma, node.scratch)
        model_info[SUPPORT_COUNT_COLUMN] = compact_support_vectors(model[:point_count])
        node.retrains[0] += 1

    latest = history[node.round % (window + 1) * peer_count :]
    for peer in range(peer_count):
        copy_vector(inbox.messages[peer], latest[peer, :size])
        latest[peer, size] = 2.0 * inbox.trust[peer] - 1.0 if inbox.heard[peer] else 0.0
    if rejected_count == received_count:
        # Eq. 11 would divide by zero. Adopt the nearest estimate, but store only the old w in the history.
        copy_vector(node.shared, latest[0, :size])
        latest[0, size] = 1.0
        _trust_nearest_peer(node, inbox)
    average(node, inbox)
    _select_polled_peers(history, inbox, poll, node.scratch[0])


def _update_gamma(
    node: NodeState, inbox: Inbox, kernel_info: FloatArray, min_gamma: float, max_gamma: float
) -> float:
    """Track the length of the node's own updates, and return the gamma that matches it.

    Honest estimates are far apart until they converge. Under a kernel much narrower than their distances,
    every training point is a support vector and is accepted, including an attacker's.
    """
    power = kernel_info[UPDATE_POWER_COLUMN] if node.round else KERNEL_EXPONENT / min_gamma
    if inbox.heard[0]:
        power += UPDATE_POWER_RATE * (compute_squared_distance(node.shared, inbox.messages[0]) - power)
    kernel_info[UPDATE_POWER_COLUMN] = power
    if power * max_gamma <= KERNEL_EXPONENT:
        return max_gamma
    return max(min_gamma, float(KERNEL_EXPONENT / power))


def _build_training_set(
    history: FloatArray, inbox: Inbox, history_bound: float, message_bound: float, model: FloatArray
) -> int:
    """Write the points of eq. 15 and the bounds on their multipliers to `model`, and return their count.

    Centring the points (eq. 16) would not change a Gaussian kernel.
    """
    size, point_count = model.shape[1] - 1, 0
    for row in range(len(history)):
        if history[row, size] > 0.0:
            copy_vector(history[row], model[point_count, :size])
            model[point_count, size] = history_bound
            point_count += 1
    for peer in range(len(inbox.heard)):
        if inbox.heard[peer]:
            copy_vector(inbox.messages[peer], model[point_count, :size])
            model[point_count, size] = message_bound
            point_count += 1
    return point_count


def _trust_nearest_peer(node: NodeState, inbox: Inbox) -> None:
    nearest_peer, min_distance = 0, math.inf
    for peer in range(len(inbox.heard)):
        distance = compute_squared_distance(node.shared, inbox.messages[peer])
        if inbox.heard[peer] and distance < min_distance:
            nearest_peer, min_distance = peer, distance
    inbox.trust[nearest_peer] = 1.0


def _select_polled_peers(history: FloatArray, inbox: Inbox, fraction: float, reputation: FloatArray) -> None:
    """Poll the neighbours with the highest sum of scores (eqs. 23 and 24). A draw in [0, 1) breaks ties."""
    peer_count = len(inbox.polls)
    poll_count = max(1, int(fraction * (peer_count - 1) + 0.5))
    if poll_count >= peer_count - 1:
        return
    for peer in range(1, peer_count):
        reputation[peer] = inbox.draws[peer]
        for row in range(peer, len(history), peer_count):
            reputation[peer] += history[row, -1]
    for peer in range(1, peer_count):
        rank = 0
        for other_peer in range(1, peer_count):
            rank += reputation[other_peer] > reputation[peer]
        inbox.polls[peer] = rank < poll_count
