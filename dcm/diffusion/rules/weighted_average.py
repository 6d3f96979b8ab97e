"""The last step of most combine rules. It is public as `dcm.average`."""

from dcm.diffusion.kernel_types import Inbox, NodeState


def average(node: NodeState, inbox: Inbox) -> None:
    """Set `node.shared` to the mean of the messages, weighted by trust. Keep it if all trust is zero."""
    total_trust = 0.0
    for peer in range(len(inbox.trust)):
        total_trust += inbox.trust[peer]
    if total_trust > 0.0:
        for i in range(len(node.shared)):
            weighted_sum = 0.0
            for peer in range(len(inbox.trust)):
                weighted_sum += inbox.trust[peer] * inbox.messages[peer, i]
            node.shared[i] = weighted_sum / total_trust
