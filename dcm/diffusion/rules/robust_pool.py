"""`robust-pool`: each node fits its own data, and reports a weighted mean of the fits near the median.

An averaged [H | b] has no defence against an attacker, and feeding back a pooled estimate accumulates any
small bias. So the pooled estimate is never fed back. A node signs its local (w, sigma), and every node within
`hops` receives that message directly, so no intermediate node can alter it. Fits are compared by their
predictions on the receiver's data: y = C'(w - local w), where CC' = H.
"""

import math
from typing import Any

from pydantic import PositiveInt

from dcm.diffusion.kernel_types import Inbox, NodeState, RuleDimensions, Sample
from dcm.diffusion.rules.tobit import (
    SIGMA_ROW,
    ForgettingRate,
    get_scratch_shape,
    get_state_length,
    solve_state,
    update_state,
)
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import PIVOT_TOLERANCE, triangulate_system, unpack_system
from dcm.numerics.vector_operations import (
    compute_distances_from_median,
    compute_dot_product,
    compute_median,
    compute_upper_median,
    copy_vector,
    sort_column,
)
from dcm.registry import Rule, adapt_rule, combine_rule

STATE_ROW, FIT_ROW = SIGMA_ROW + 1, SIGMA_ROW + 2  # of `node.memory`, after those of tobit-newton
ADOPTS_MEDIAN = -1  # the entry of FIT_ROW that flags a node without a fit of its own
RADIUS_FACTOR = 4.0  # twice the median distance, squared


def _resolve_arguments(arguments: dict[str, Any], source: SampleSource) -> dict[str, Any]:
    return arguments | {"has_idle_nodes": isinstance(source, FileSource) and bool(source.idle_nodes)}


def _update_local_fit(
    node: NodeState, sample: Sample, *, forgetting: ForgettingRate, has_idle_nodes: bool
) -> None:
    state, fit = node.memory[STATE_ROW], node.memory[FIT_ROW, : len(node.message)]
    update_state(node, sample, fit, state, state, forgetting)
    solve_state(node, state, fit)
    copy_vector(fit, node.message)
    node.memory[FIT_ROW, ADOPTS_MEDIAN] = has_idle_nodes and fit[-1] == 0.0


def _count_multiplications(dimensions: RuleDimensions, mean_peers: float) -> float:
    return dimensions.inputs**3 / 3 + (6 + mean_peers) * dimensions.inputs**2 / 2


_LOCAL_FIT_TRAITS = {
    **{key: value for key, value in adapt_rule["tobit-newton"].traits.items() if key != "settle"},
    "shared": lambda dimensions: dimensions.inputs + 1,
    "memory": lambda dimensions: (FIT_ROW + 1, get_state_length(dimensions)),
    "multiplications": _count_multiplications,
}


def _get_pool_scratch_shape(dimensions: RuleDimensions) -> tuple[int, int]:
    """The triangulated H, then one row per peer for y, one per peer for distances, and a sort buffer."""
    row_count, column_count = get_scratch_shape(dimensions)
    return row_count + 2 * dimensions.peers + 1, max(column_count, dimensions.peers)


def _project_offset(system: FloatArray, peer_fit: FloatArray, local_fit: FloatArray, y: FloatArray) -> bool:
    """Fill `y`, and return whether `peer_fit` is usable. Weights that H does not determine are skipped."""
    size, squared_norm = len(y), 0.0
    for i in range(size):
        value = 0.0
        for k in range(i, size):
            value += system[i, k] * (peer_fit[k] - local_fit[k]) if system[k, k] > 0.0 else 0.0
        y[i] = value / math.sqrt(system[i, i]) if system[i, i] > 0.0 else 0.0
        squared_norm += y[i] * y[i]
    return bool(math.isfinite(squared_norm) and peer_fit[size] > 0.0)


def _adopt_median(node: NodeState, inbox: Inbox, usable_fits: FloatArray, sort_buffer: FloatArray) -> None:
    """Without an H to compare fits by, take the median of each entry over the peers that have a fit."""
    usable_count = 0
    for peer in range(len(inbox.heard)):
        if inbox.trust[peer] > 0.0:
            copy_vector(node.state[peer], usable_fits[usable_count, : len(node.shared)])
            usable_count += 1
    for i in range(len(node.shared) if usable_count else 0):
        node.shared[i] = compute_median(usable_fits, i, sort_buffer[:usable_count])


@combine_rule(
    adapt=("tobit-newton",),
    adapts_with=Rule("tobit-newton", _update_local_fit, _LOCAL_FIT_TRAITS),
    pools_fits=True,
    prepare=_resolve_arguments,
    state=lambda dimensions: (dimensions.peers, dimensions.inputs + 1),
    scratch=_get_pool_scratch_shape,
)
def robust_pool(node: NodeState, inbox: Inbox, *, hops: PositiveInt | None = None) -> None:
    """The state holds the latest fit of each peer. Without `hops`, the whole cluster is pooled."""
    if not math.isfinite(compute_dot_product(node.message, node.message)):
        return  # The local fit has overflowed, so there is no reference: keep the previous estimate.
    peer_count, size, fits, system = len(inbox.heard), len(node.shared) - 1, node.state, node.scratch
    local_fit, offsets, distances = node.message, system[size + 3 :], system[size + 3 + peer_count :]
    sort_buffer = distances[peer_count, :peer_count]
    unpack_system(node.memory[STATE_ROW], system, size + 1)
    triangulate_system(system, size + 1, PIVOT_TOLERANCE)
    for peer in range(peer_count):
        if inbox.heard[peer]:
            copy_vector(inbox.messages[peer], fits[peer])
        is_usable = _project_offset(system, fits[peer], local_fit, offsets[peer, :size])
        inbox.trust[peer] = is_usable
        # In the medians, an unusable fit counts as a copy of the local fit.
        offsets[peer, size] = fits[peer, size] if is_usable else local_fit[size]
        for i in range(0 if is_usable else size):
            offsets[peer, i] = 0.0
    if node.memory[FIT_ROW, ADOPTS_MEDIAN]:
        _adopt_median(node, inbox, offsets, sort_buffer)
        return
    compute_distances_from_median(offsets, 0, size, distances, sort_buffer)
    radius = RADIUS_FACTOR * compute_upper_median(distances, 0, sort_buffer)
    sort_column(offsets, size, sort_buffer)
    median_sigma, total_trust = sort_buffer[(peer_count - 1) // 2], 0.0
    for peer in range(peer_count):
        if distances[peer, 0] > radius:
            inbox.trust[peer] *= (radius / distances[peer, 0]) ** 2
        # A sigma below the median does not increase trust, because an attacker could claim any sigma.
        if offsets[peer, size] > median_sigma:
            inbox.trust[peer] *= (median_sigma / offsets[peer, size]) ** 2
        total_trust += inbox.trust[peer]
    copy_vector(local_fit, node.shared)
    for peer in range(peer_count):
        for i in range(size if inbox.trust[peer] > 0.0 else 0):
            if system[i, i] > 0.0:
                node.shared[i] += inbox.trust[peer] / total_trust * (fits[peer, i] - local_fit[i])
