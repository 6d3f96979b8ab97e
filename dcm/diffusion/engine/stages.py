"""The stages of an honest round. Each calls one rule for every node in its `NodeArrays`.

A trial's arrays hold the whole graph. A signed node's hold that node, and a row per neighbour that it fills
from received messages. Both run the same machine code.

A `build_*_stage` function returns a closure, whose variables numba compiles in as constants:

    rule        a built-in rule, which is inlined; or None to call the user's rule at `RuleBinding.address`
    prototype   see `read_arguments`
    lengths     of a regressor, `shared`, an estimate and a message; or `ANY_LENGTHS`
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dcm.diffusion.engine.arrays import (
    FIRST_FOREIGN_LINK,
    FIRST_LINK,
    FIRST_STATE_ROW,
    LAST_ABSENT_ROUND,
    REJECTED_COUNT,
    UNPOLLED_COUNT,
    NodeArrays,
    RoundInputs,
    RuleBinding,
)
from dcm.diffusion.engine.native_calls import call_address, read_arguments
from dcm.diffusion.kernel_types import MAX_ENTRY, REJECTION_THRESHOLD, Inbox, NodeState, Sample
from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import copy_disjoint_vector

type RuleFunction = Callable[..., Any]
type Prototype = tuple[bool | int | float | str, ...]
type Lengths = tuple[int, ...]
type Stage = Callable[[NodeArrays, RoundInputs, RuleBinding], None]

ANY_LENGTHS = (0, 0, 0, 0)
"""For a rule whose loops are too long to gain from unrolling: one compilation serves all lengths."""


def build_before_stage(rule: RuleFunction | None, prototype: Prototype, lengths: Lengths) -> Stage:
    def run_before_stage(arrays: NodeArrays, inputs: RoundInputs, binding: RuleBinding) -> None:
        assert has_lengths(arrays, inputs.regressors.shape[1], lengths)
        for row in range(len(arrays.node_indices)):
            if arrays.is_cancelled[0]:
                return
            operands = _get_node_state(arrays, inputs, row), _load_sample(arrays, inputs, row)
            inputs.measurements[row] = _call_rule(rule, prototype, binding, operands)

    return run_before_stage


def build_adapt_stage(rule: RuleFunction | None, prototype: Prototype, lengths: Lengths) -> Stage:
    def run_adapt_stage(arrays: NodeArrays, inputs: RoundInputs, binding: RuleBinding) -> None:
        assert has_lengths(arrays, inputs.regressors.shape[1], lengths)
        for row in range(len(arrays.node_indices)):
            if arrays.is_cancelled[0]:
                return
            operands = _get_node_state(arrays, inputs, row), _load_sample(arrays, inputs, row)
            _call_rule(rule, prototype, binding, operands)

    return run_adapt_stage


def build_combine_stage(rule: RuleFunction | None, prototype: Prototype, lengths: Lengths) -> Stage:
    def run_combine_stage(arrays: NodeArrays, inputs: RoundInputs, binding: RuleBinding) -> None:
        assert has_lengths(arrays, inputs.regressors.shape[1], lengths)
        counters = arrays.link_counters
        for row in range(len(arrays.messages)):
            arrays.is_usable[row] = _is_usable(arrays.messages[row])
        for row in range(len(arrays.node_indices)):
            if arrays.is_cancelled[0]:
                return
            node = _get_node_state(arrays, inputs, row)
            inbox = _load_inbox(arrays, inputs, row)
            _call_rule(rule, prototype, binding, (node, inbox))
            for peer in range(len(inbox.trust)):
                link = np.uint32(arrays.offsets[row, FIRST_LINK] + peer)
                if (
                    inbox.trust[peer] < REJECTION_THRESHOLD
                    and counters[link, LAST_ABSENT_ROUND] != node.round
                ):
                    counters[link, REJECTED_COUNT] += 1

    return run_combine_stage


def build_settle_stage(rule: RuleFunction | None, prototype: Prototype, lengths: Lengths) -> Stage:
    def run_settle_stage(arrays: NodeArrays, inputs: RoundInputs, binding: RuleBinding) -> None:
        assert has_lengths(arrays, inputs.regressors.shape[1], lengths)
        for row in range(len(arrays.node_indices)):
            if arrays.is_cancelled[0]:
                return
            _call_rule(rule, prototype, binding, (_get_node_state(arrays, inputs, row),))

    return run_settle_stage


def has_lengths(arrays: NodeArrays, regressor_length: int, lengths: Lengths) -> bool:
    """Always true. After asserting it, LLVM knows the lengths and unrolls the short loops."""
    input_count, shared_length, estimate_length, message_length = lengths
    return input_count == 0 or bool(
        (regressor_length == input_count)
        & (len(arrays.pull) == input_count)
        & (arrays.shared.shape[1] == shared_length)
        & (arrays.estimates.shape[1] == estimate_length)
        & (arrays.messages.shape[1] == message_length)
        & (arrays.inbox_messages.shape[1] == message_length)
    )


def _call_rule(rule: RuleFunction | None, prototype: Prototype, binding: RuleBinding, operands: Any) -> Any:
    if rule is None:  # resolved at compile time
        return call_address(binding.address, (operands, binding.parameters))
    return rule(*(operands + read_arguments(binding.parameters, prototype)))


def _is_usable(message: FloatArray) -> bool:
    valid_count = 0  # a sum of integers vectorises better than a conjunction
    for i in range(len(message)):
        valid_count += abs(message[i]) <= MAX_ENTRY
    return valid_count == len(message)


def _get_node_state(arrays: NodeArrays, inputs: RoundInputs, row: int) -> NodeState:
    return NodeState(
        arrays.node_indices[row],
        inputs.round_number,
        arrays.shared[row],
        arrays.estimates[row],
        arrays.messages[row],
        arrays.memory[row],
        arrays.state[arrays.offsets[row, FIRST_STATE_ROW] : arrays.offsets[row + 1, FIRST_STATE_ROW]],
        arrays.scratch,
        arrays.retrains[row : row + 1],
        inputs.limits[row, 0],
        inputs.limits[row, 1],
    )


def _load_inbox(arrays: NodeArrays, inputs: RoundInputs, row: int) -> Inbox:
    """Also count the links whose message is lost or was not requested."""
    start, stop = arrays.offsets[row, FIRST_LINK], arrays.offsets[row, FIRST_FOREIGN_LINK]
    peer_count = np.uint32(stop - start)
    heard, trust = arrays.inbox_heard[:peer_count], arrays.inbox_trust[:peer_count]
    for peer in range(peer_count):
        link = np.uint32(start + peer)
        is_heard = arrays.is_usable[arrays.sender_rows[link]]
        if inputs.lost[link] or not arrays.polls[link]:
            is_heard = False
            arrays.link_counters[link, UNPOLLED_COUNT] += not arrays.polls[link]
            arrays.link_counters[link, LAST_ABSENT_ROUND] = inputs.round_number
        heard[peer], trust[peer] = is_heard, 1.0 if is_heard else 0.0
    messages, rows = arrays.messages, arrays.sender_rows[start:stop]
    if not (arrays.is_indirect and heard[0]):
        messages, shared = arrays.inbox_messages[:peer_count], arrays.shared[row]
        for peer in range(peer_count):
            if heard[peer]:
                copy_disjoint_vector(arrays.messages[rows[peer]], messages[peer])
            else:
                for i in range(messages.shape[1]):
                    messages[peer, i] = shared[i % len(shared)]
        rows = arrays.inbox_rows[:peer_count]
    return Inbox(
        messages,
        heard,
        trust,
        arrays.polls[start:stop],
        arrays.metropolis[start:stop],
        inputs.draws[start:stop],
        inputs.corrupt[start:stop],
        rows,
    )


def _load_sample(arrays: NodeArrays, inputs: RoundInputs, row: int) -> Sample:
    pull, received_count = arrays.pull, 0
    for i in range(len(pull)):
        pull[i] = 0.0
    for link in range(arrays.offsets[row, FIRST_FOREIGN_LINK], arrays.offsets[row + 1, FIRST_LINK]):
        neighbour_estimate = arrays.estimates[arrays.sender_rows[link]]
        if not inputs.lost[link] and _is_usable(neighbour_estimate):
            received_count += 1
            for i in range(len(pull)):
                pull[i] += neighbour_estimate[i] - arrays.estimates[row, i]
    if received_count > 1:
        for i in range(len(pull)):
            pull[i] /= received_count
    return Sample(inputs.regressors[row], inputs.measurements[row], pull)
