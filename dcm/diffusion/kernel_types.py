"""The arguments of an adapt or combine rule: one node's data in one round.

A rule is a plain function that numba can compile, as is every function that it calls. It modifies its array
arguments in place. Every array is initially zero; a rule that needs other initial values tests `node.round`.

    before(node, sample) -> float   optional, of the combine rule: returns the measurement to adapt to
    adapt(node, sample)             writes node.message
    combine(node, inbox)            writes node.shared
    settle(node)                    optional, of the adapt rule: writes node.estimate

Each may take the rule's parameters as keyword-only arguments: numbers, booleans or literal strings.
The decorator's traits, all optional, declare the rule's other requirements:

    adapt     shared, estimate      RuleDimensions -> length; both default to `RuleDimensions.inputs`
              memory, scratch       RuleDimensions -> (rows, columns)
              settle                without it, the estimate is the start of `node.shared`
              prepare               (arguments, source) -> arguments: validates or completes them
              any_length            True to compile once instead of once per number of weights
              sigma                 True if the estimate is the weights followed by sigma
              multiplications       (RuleDimensions, mean peer count) -> multiplications per node and round
    combine   state, scratch        RuleDimensions -> (rows, columns)
              extra                 RuleDimensions -> the number of entries that `before` appends to a message
              before
              prepare               as for an adapt rule, and called after it
              indirect              True to avoid copying the messages. The rule must then access them as
                                    `inbox.messages[inbox.rows[peer]]`, read-only, and only for peer 0 and the
                                    peers that are `heard`
              draws                 True to receive random numbers
              adapt                 the names of the supported adapt rules; default ("lms",)
              adapts_with           a Rule that replaces the adapt rule
              pools_fits            True if a message is (weights, sigma) and goes to all nodes within `hops`
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dcm.numerics.array_types import BoolArray, FloatArray, IndexArray, IntArray

MAX_ENTRY = 1e100
"""A message with a larger entry is dropped, so that squared distances stay finite."""

REJECTION_THRESHOLD = 0.01
"""A received message whose trust is below this counts as rejected."""


class RuleDimensions(NamedTuple):
    """What the sizes of a rule's arrays may depend on."""

    inputs: int  # the length of a regressor
    nodes: int  # the node count of the whole graph
    peers: int  # the row count of this node's inbox; for any trait but `state`, the maximum over all nodes
    settings: Mapping[str, Any]  # the [estimator] table


class NodeState(NamedTuple):
    number: int  # the node's index in the graph, from 0
    round: int
    shared: FloatArray  # the vector that is combined; for LMS, the weights w
    estimate: FloatArray  # the weights, followed by anything else that the adapt rule estimates
    message: FloatArray  # what the node sends: its new `shared` (psi), followed by the combine rule's `extra`
    memory: FloatArray  # the adapt rule's private matrix
    state: FloatArray  # the combine rule's private matrix
    scratch: FloatArray  # at least as large as requested; not preserved between calls
    retrains: IntArray  # a single counter, for a rule that fits a model
    # The limits of this round's sample. A reading at or beyond one is censored; an absent one is infinite.
    lower: float
    upper: float


class Sample(NamedTuple):
    regressor: FloatArray
    measurement: float  # NaN if the node has no sample in this round
    pull: FloatArray  # the mean weights of its neighbours in other clusters minus its own; zero without any


class Inbox(NamedTuple):
    """One row per neighbour in the node's cluster. Row 0 is the node itself."""

    messages: FloatArray  # a missing or unusable message is replaced by the node's previous `shared`
    heard: BoolArray  # False for such a message
    trust: FloatArray  # 1 where `heard`, else 0; the rule lowers it
    polls: BoolArray  # whose messages to request in the next round; initially all
    metropolis: FloatArray  # 1 / max(the receiver's peer count, the sender's peer count)
    draws: FloatArray  # uniform on [0, 1), given the trait `draws`
    corrupt: BoolArray  # the ground truth, which only an oracle may read
    rows: IndexArray  # read-only; each peer's row of `messages`: 0, 1, 2, ... without the trait `indirect`
