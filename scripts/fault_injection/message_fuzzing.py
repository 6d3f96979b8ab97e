"""An aggregator attack that sends validly signed messages with mutated content."""

import random
from collections.abc import Sequence

import dcm
from dcm.consensus.attacks import AggregatorAttackContext
from dcm.messages.envelope import ENCODED_VOTE_PHASES
from dcm.messages.node import Action, Send
from fault_injection.data_mutations import mutate_value


@dcm.aggregator_attack("garble")
def fuzz_messages(context: AggregatorAttackContext) -> Sequence[Action]:
    """Mutate payloads and round numbers. The mutation depends on the round, the kind and the recipient."""
    actions: list[Action] = []
    for action in context.actions:
        if not isinstance(action, Send) or action.message.kind in ENCODED_VOTE_PHASES:
            actions.append(action)
            continue
        kind, round_number, _, payload = action.message
        for recipient in action.to:
            rng = random.Random(f"{round_number} {kind} {recipient}")
            is_payload_kept = recipient == context.aggregator.name or rng.random() < 0.5
            sent_payload = payload if is_payload_kept else mutate_value(payload or b"!", rng)
            sent_round = max(round_number + rng.choice([0] * 8 + [-1, 1, 2**40]), 0)
            actions.append(Send([recipient], action.message._replace(payload=sent_payload, round=sent_round)))
    return actions
