"""`drift-guard`, our combine rule. It is scale-free, solves no optimisation and sends no extra data.

Combining amplifies a bias on a link by about 1/step, so a bias far below one round's noise is harmful, and no
test on a single round detects it. This rule therefore tracks each neighbour's offset x = psi - w over time,
and compares three statistics between neighbours:

    power     V, the running mean of |x|^2: detects a large V, or one x far from the median
    motion    J, the running mean of |x - previous x|^2: an echo of the node's own w contains no noise
    drift     M, the slow running mean of x / sqrt(V): an honest offset averages to zero, a bias does not

A peer's row of the state holds V, J, the previous x and M. The last row starts with S, the variance of M for
white x.
"""

import math

from pydantic import PositiveFloat

from dcm.diffusion.kernel_types import Inbox, NodeState
from dcm.diffusion.rules.baselines import MIN_DENOMINATOR, get_sorting_scratch_shape
from dcm.diffusion.rules.weighted_average import average
from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import (
    compute_distances_from_median,
    compute_squared_distance,
    compute_upper_median,
    copy_vector,
)
from dcm.registry import combine_rule

POWER_COLUMN, MOTION_COLUMN, FIRST_OFFSET_COLUMN = range(3)
SMOOTHING_RATE = 0.05
DRIFT_RATE = 0.002
GATE_FACTOR = 9.0  # three times the median distance, squared
MIN_MOTION_FRACTION = 0.05  # of the median motion
DRIFT_FACTOR = 4.0  # twice the median drift, squared: if all neighbours drift apart, none is penalised


@combine_rule(
    state=lambda dimensions: (dimensions.peers + 1, FIRST_OFFSET_COLUMN + 2 * dimensions.inputs),
    scratch=get_sorting_scratch_shape,
)
def drift_guard(node: NodeState, inbox: Inbox, *, tolerance: PositiveFloat = 30.0) -> None:
    """`tolerance` is the squared drift, in units of S, above which a neighbour's trust is reduced."""
    peer_count, size, state = len(inbox.heard), len(node.shared), node.state
    distances, sort_buffer = node.scratch, node.scratch[peer_count, :peer_count]
    for peer in range(peer_count):
        if inbox.heard[peer]:
            _update_statistics(state[peer], inbox.messages[peer], node.shared)
    median_power = compute_upper_median(state, POWER_COLUMN, sort_buffer) + MIN_DENOMINATOR
    min_motion = MIN_MOTION_FRACTION * compute_upper_median(state, MOTION_COLUMN, sort_buffer)

    compute_distances_from_median(inbox.messages, 0, size, distances, sort_buffer)
    gate = GATE_FACTOR * max(compute_upper_median(distances, 0, sort_buffer), median_power)
    for peer in range(peer_count):
        peer_power = max(state[peer, POWER_COLUMN], median_power)
        is_within_gate = distances[peer, 0] <= gate and peer_power <= GATE_FACTOR * median_power
        inbox.trust[peer] *= median_power / peer_power if is_within_gate else 0.0
        if peer and state[peer, MOTION_COLUMN] < min_motion:
            inbox.trust[peer] *= (state[peer, MOTION_COLUMN] / min_motion) ** 2
        if inbox.heard[peer]:
            # Without this normalisation, the large offsets of the first rounds would persist as drift.
            scale = 1.0 / math.sqrt(peer_power)
            for i in range(FIRST_OFFSET_COLUMN, FIRST_OFFSET_COLUMN + size):
                state[peer, size + i] += DRIFT_RATE * (scale * state[peer, i] - state[peer, size + i])

    state[peer_count, 0] = (1.0 - DRIFT_RATE) ** 2 * state[peer_count, 0] + DRIFT_RATE**2
    compute_distances_from_median(state, FIRST_OFFSET_COLUMN + size, size, distances, sort_buffer)
    median_drift = compute_upper_median(distances, 0, sort_buffer)
    drift_limit = max(tolerance * state[peer_count, 0], DRIFT_FACTOR * median_drift)
    for peer in range(peer_count):
        if distances[peer, 0] > drift_limit:
            inbox.trust[peer] *= (drift_limit / distances[peer, 0]) ** 2

    # If every trust is zero, the node keeps its own message.
    copy_vector(inbox.messages[0], node.shared)
    average(node, inbox)


def _update_statistics(peer_state: FloatArray, message: FloatArray, weights: FloatArray) -> None:
    """Update V, J and the previous x of one peer."""
    motion = 0.0
    for i in range(len(weights)):
        offset = message[i] - weights[i]
        motion += (offset - peer_state[FIRST_OFFSET_COLUMN + i]) ** 2
        peer_state[FIRST_OFFSET_COLUMN + i] = offset
    power = compute_squared_distance(weights, message)
    peer_state[POWER_COLUMN] += SMOOTHING_RATE * (power - peer_state[POWER_COLUMN])
    peer_state[MOTION_COLUMN] += SMOOTHING_RATE * (motion - peer_state[MOTION_COLUMN])
