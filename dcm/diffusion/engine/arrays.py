"""The arrays that the compiled stages operate on.

A link is a (receiver, sender) pair. The links of a node are contiguous: first the node itself, then its
neighbours in the same cluster (together, its peers), then its neighbours in other clusters.
"""

from typing import NamedTuple

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.numerics.array_types import BoolArray, FloatArray, IndexArray, IntArray

FIRST_LINK, FIRST_FOREIGN_LINK, FIRST_STATE_ROW = range(3)
"""Columns of `NodeArrays.offsets`. A foreign link comes from another cluster."""
UNPOLLED_COUNT, REJECTED_COUNT, LAST_ABSENT_ROUND = range(3)
"""Columns of `NodeArrays.link_counters`. The counts are of rounds; the round is initially -1."""


class NodeArrays(NamedTuple):
    """The state of the nodes that one trial or one signed node runs. They occupy the first rows."""

    node_indices: IntArray  # their indices in the graph
    offsets: IndexArray  # per node, with a final row that ends the last node's ranges
    sender_rows: IndexArray  # per link: the row of `messages` to read, or of `estimates` for a foreign link
    metropolis: FloatArray  # per link
    shared: FloatArray
    estimates: FloatArray
    messages: FloatArray
    memory: FloatArray
    state: FloatArray
    retrains: IntArray
    polls: BoolArray  # per link
    link_counters: IntArray
    is_usable: BoolArray  # per row of `messages`
    is_indirect: bool  # the combine rule's trait `indirect`
    inbox_rows: IndexArray  # 0, 1, 2, ...
    # These buffers are reused from node to node.
    scratch: FloatArray
    inbox_messages: FloatArray
    inbox_trust: FloatArray
    inbox_heard: BoolArray
    pull: FloatArray
    is_cancelled: BoolArray  # a single flag, which another thread sets to end the compiled loops


class RoundInputs(NamedTuple):
    round_number: int
    regressors: FloatArray  # per node
    measurements: FloatArray  # per node
    limits: FloatArray  # per node: the lower and the upper censoring limit
    lost: BoolArray  # per link
    draws: FloatArray  # per link
    corrupt: BoolArray  # per link; only passed on, as `Inbox.corrupt`


class RuleBinding(NamedTuple):
    """What a stage needs at run time to call its rule."""

    parameters: FloatArray  # the keyword-only arguments, in order
    address: int  # of a user's rule; 0 for a built-in rule, which is inlined


class StageTable(NamedTuple):
    """The compiled stages of a round, one row each, in order of execution."""

    stage_addresses: IntArray
    rule_addresses: IntArray
    parameters: FloatArray
    send_index: int  # the stages before this index compute the messages; the others consume them


class ErrorAccumulator(NamedTuple):
    truth: FloatArray
    honest: BoolArray  # per node
    errors: FloatArray  # per round: the summed squared error of all nodes, and of the honest nodes
    steady_state_start: int
    steady_state_sum: FloatArray  # of the estimates from that round on
    completed_rounds: IntArray  # a single counter


def create_node_arrays(experiment: Experiment, node_index: int | None = None) -> NodeArrays:
    """Create the initial state of the whole graph, or of one node with an additional row per neighbour."""
    graph, lengths = experiment.graph, experiment.lengths
    is_whole_graph = node_index is None
    first, stop = (0, len(graph.names)) if node_index is None else (node_index, node_index + 1)
    link_starts = experiment.link_starts[first : stop + 1]
    receivers, senders = (endpoints[link_starts[0] : link_starts[-1]] for endpoints in graph.links)
    node_count, link_count, peer_counts = stop - first, len(senders), graph.peer_counts[first:stop]
    row_count, max_peer_count = node_count if is_whole_graph else link_count, int(peer_counts.max())
    state_rows, state_columns = experiment.state_shape
    offsets = np.zeros((node_count + 1, 3), dtype=np.uint32)
    offsets[:, FIRST_LINK] = link_starts - link_starts[0]
    offsets[:-1, FIRST_FOREIGN_LINK] = offsets[:-1, FIRST_LINK] + peer_counts
    offsets[1:, FIRST_STATE_ROW] = np.cumsum(state_rows[first:stop])
    shared = np.zeros((row_count, lengths.shared))
    return NodeArrays(
        node_indices=np.arange(first, stop, dtype=np.int64),
        offsets=offsets,
        sender_rows=np.array(senders if is_whole_graph else range(link_count), dtype=np.uint32),
        metropolis=1.0 / np.maximum(graph.peer_counts[receivers], graph.peer_counts[senders]),
        shared=shared,
        estimates=np.zeros((row_count, lengths.estimate)) if "settle" in experiment.adapt_traits else shared,
        messages=np.zeros((row_count, lengths.message)),
        memory=np.zeros((node_count, *experiment.memory_shape)),
        state=np.zeros((offsets[-1, FIRST_STATE_ROW], state_columns)),
        retrains=np.zeros(node_count, dtype=np.int64),
        polls=np.ones(link_count, dtype=np.bool_),
        link_counters=np.tile(np.array([0, 0, -1], dtype=np.int64), (link_count, 1)),
        is_usable=np.zeros(row_count, dtype=np.bool_),
        is_indirect=bool(experiment.combine_traits.get("indirect")),
        inbox_rows=np.arange(max_peer_count, dtype=np.uint32),
        scratch=np.zeros(experiment.scratch_shape),
        inbox_messages=np.zeros((max_peer_count, lengths.message)),
        inbox_trust=np.zeros(max_peer_count),
        inbox_heard=np.zeros(max_peer_count, dtype=np.bool_),
        pull=np.zeros(experiment.source.inputs),
        is_cancelled=np.zeros(1, dtype=np.bool_),
    )
