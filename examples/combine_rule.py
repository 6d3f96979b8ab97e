"""A combine rule for diffusion. Try:

dcm run resilient-diffusion --plugin examples/combine_rule.py --set estimator.combine=within-reach
"""

import numpy as np

import dcm


@dcm.combine_rule("within-reach")
def within_reach(node, inbox, *, reach: float = 0.2):
    """Average the messages within Euclidean distance `reach` of the node's own message, which is row 0."""
    for peer_index in range(1, len(inbox.trust)):
        if np.sum((inbox.messages[peer_index] - inbox.messages[0]) ** 2) > reach**2:
            inbox.trust[peer_index] = 0.0
    dcm.average(node, inbox)
