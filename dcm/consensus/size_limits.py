"""The size limit of each kind of message."""

from dcm.consensus.catch_up import MAX_CATCH_UP_DECISIONS
from dcm.consensus.round import Round
from dcm.messages.envelope import MAX_ENVELOPE_OVERHEAD, MessageKind

SMALL_MESSAGE_SIZE = 4096
"""A message of at most this many bytes is accepted without computing its size limit."""


def get_size_limit(current_round: Round, kind: MessageKind) -> int:
    """Return an upper bound on the bytes of a valid message. Each limit covers the messages nested in it."""
    aggregator_count = len(current_round.committee.names)
    decision_size = 2 * aggregator_count * (current_round.max_report_size + MAX_ENVELOPE_OVERHEAD)
    return {
        MessageKind.VIEW_CHANGE: decision_size,
        MessageKind.RELAY: decision_size,
        MessageKind.NEW_VIEW: (aggregator_count + 2) * decision_size,
        MessageKind.DECIDED: MAX_CATCH_UP_DECISIONS * decision_size,
    }.get(kind, current_round.max_report_size)
