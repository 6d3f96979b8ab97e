"""The baseline combine rules, against which the resilient rules are measured.

`s-dlms` and the two correntropy rules are our approximations of the published algorithms of those names.
"""

from pydantic import NonNegativeInt, PositiveFloat

from dcm.diffusion.kernel_types import Inbox, NodeState, RuleDimensions, Sample
from dcm.diffusion.rules.lms import compute_error
from dcm.diffusion.rules.weighted_average import average
from dcm.numerics.aliasing import assume_no_alias
from dcm.numerics.vector_operations import (
    compute_distances_from_median,
    compute_dot_product,
    compute_exp_negative,
    compute_median,
    compute_upper_median,
    copy_disjoint_vector,
    copy_vector,
    sort_column,
)
from dcm.registry import combine_rule

ANY_ADAPT_RULE = "any"
"""The `adapt` trait of a linear combine rule, which can average the shared vector of any adapt rule."""

SMOOTHING_RATE = 0.05  # of the running means that set the widths of the correntropy kernels
MIN_DENOMINATOR = 1e-300


def get_sorting_scratch_shape(dimensions: RuleDimensions) -> tuple[int, int]:
    """One row per peer for distances, and one more as a sort buffer."""
    return dimensions.peers + 1, dimensions.peers


@combine_rule(adapt=ANY_ADAPT_RULE)
def none(node: NodeState, inbox: Inbox) -> None:
    """No cooperation within the cluster."""
    for peer in range(1, len(inbox.polls)):
        inbox.polls[peer] = False
    copy_vector(inbox.messages[0], node.shared)


@combine_rule(adapt=ANY_ADAPT_RULE)
def uniform(node: NodeState, inbox: Inbox) -> None:
    """The unweighted mean: the paper's M-DLMS."""
    average(node, inbox)


@combine_rule(adapt=ANY_ADAPT_RULE, indirect=True)
@assume_no_alias
def metropolis(node: NodeState, inbox: Inbox) -> None:
    """Metropolis weights. The weight of a missing message goes to the node's own message."""
    own_message = inbox.messages[inbox.rows[0]]
    copy_disjoint_vector(own_message, node.shared)
    for peer in range(1, len(inbox.heard)):
        if inbox.heard[peer]:
            weight, message = inbox.metropolis[peer], inbox.messages[inbox.rows[peer]]
            for i in range(len(node.shared)):
                node.shared[i] += weight * (message[i] - own_message[i])


@combine_rule
def oracle(node: NodeState, inbox: Inbox) -> None:
    """The mean of the uncorrupted messages. This is a reference only: a real node cannot identify them."""
    for peer in range(len(inbox.trust)):
        if inbox.corrupt[peer]:
            inbox.trust[peer] = 0.0
    average(node, inbox)


@combine_rule("median", scratch=get_sorting_scratch_shape)
def coordinate_median(node: NodeState, inbox: Inbox) -> None:
    sort_buffer = node.scratch[0, : len(inbox.heard)]
    for i in range(len(node.shared)):
        node.shared[i] = compute_median(inbox.messages, i, sort_buffer)


@combine_rule(scratch=get_sorting_scratch_shape)
def trimmed_mean(node: NodeState, inbox: Inbox, *, trim: NonNegativeInt = 1) -> None:
    """Per coordinate, the mean without the `trim` lowest and highest values; the median if none remain."""
    peer_count = len(inbox.heard)
    sort_buffer, trim_count = node.scratch[0, :peer_count], min(trim, (peer_count - 1) // 2)
    for i in range(len(node.shared)):
        sort_column(inbox.messages, i, sort_buffer)
        total = 0.0
        for rank in range(trim_count, peer_count - trim_count):
            total += sort_buffer[rank]
        node.shared[i] = total / (peer_count - 2 * trim_count)


def _update_local_estimate(node: NodeState, sample: Sample, *, step: PositiveFloat) -> float:
    """Take an LMS step on the non-cooperative estimate, and append that estimate to the message."""
    local_estimate, size = node.state[0], len(node.shared)
    gain = step * compute_error(sample, local_estimate)
    for i in range(size):
        local_estimate[i] += gain * sample.regressor[i]
        node.message[size + i] = local_estimate[i]
    return sample.measurement


@combine_rule(
    before=_update_local_estimate,
    extra=lambda dimensions: dimensions.inputs,
    state=lambda dimensions: (1, dimensions.inputs),
    scratch=get_sorting_scratch_shape,
)
def s_dlms(node: NodeState, inbox: Inbox) -> None:
    """Accept a neighbour if its non-cooperative estimate, which it also sends, is near the median."""
    peer_count, size = len(inbox.heard), len(node.shared)
    distances, sort_buffer = node.scratch, node.scratch[peer_count, :peer_count]
    compute_distances_from_median(inbox.messages, size, size, distances, sort_buffer)
    limit = 4.0 * compute_upper_median(distances, 0, sort_buffer)
    for peer in range(peer_count):
        if distances[peer, 0] > limit:
            inbox.trust[peer] = 0.0
    average(node, inbox)


@combine_rule(state=lambda dimensions: (1, 1), scratch=get_sorting_scratch_shape)
def correntropy(node: NodeState, inbox: Inbox) -> None:
    """Trust exp(-D / 8s), for the squared distance D from the median and a running mean s of the median D."""
    peer_count = len(inbox.heard)
    distances, sort_buffer = node.scratch, node.scratch[peer_count, :peer_count]
    compute_distances_from_median(inbox.messages, 0, len(node.shared), distances, sort_buffer)
    node.state[0, 0] += SMOOTHING_RATE * (compute_upper_median(distances, 0, sort_buffer) - node.state[0, 0])
    kernel_width = 8.0 * node.state[0, 0] + MIN_DENOMINATOR
    for peer in range(peer_count):
        inbox.trust[peer] *= compute_exp_negative(distances[peer, 0] / kernel_width)
    average(node, inbox)


def _attenuate_error(node: NodeState, sample: Sample) -> float:
    """Return the measurement with its error attenuated, and append the running e^2 to the message."""
    own_power, median_power = node.state[0, 0], node.state[0, 1]
    e = compute_error(sample, node.shared)
    own_power = e * e if node.round == 0 else own_power + SMOOTHING_RATE * (e * e - own_power)
    node.state[0, 0] = node.message[len(node.shared)] = own_power
    kernel_width = 8.0 * (median_power if median_power > 0.0 else own_power) + MIN_DENOMINATOR
    weight = compute_exp_negative(e * e / kernel_width)
    return compute_dot_product(sample.regressor, node.shared) + weight * e


@combine_rule(
    before=_attenuate_error,
    extra=lambda dimensions: 1,
    state=lambda dimensions: (1, 2),
    scratch=get_sorting_scratch_shape,
)
def correntropy_adapt(node: NodeState, inbox: Inbox) -> None:
    """The unweighted mean, after adapting to e exp(-e^2 / 8s), where s is the peers' median running e^2."""
    peer_count, size = len(inbox.heard), len(node.shared)
    for peer in range(peer_count):
        if not inbox.heard[peer]:
            inbox.messages[peer, size] = node.state[0, 0]
    node.state[0, 1] = compute_median(inbox.messages, size, node.scratch[0, :peer_count])
    average(node, inbox)
