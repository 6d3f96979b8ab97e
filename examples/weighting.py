"""A weighting. Try: dcm run paper --plugin examples/weighting.py --set aggregation.weights=best-few"""

from pydantic import PositiveInt

import dcm


@dcm.weighting("best-few")
def best_few(residuals, scores, *, count: PositiveInt = 1):
    """Assign equal shares to the `count` groups with the smallest residuals."""
    max_score = sorted(scores)[:count][-1]
    return [1.0 if score <= max_score else 0.0 for score in scores]
