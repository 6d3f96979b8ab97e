"""A worker attack. Try: dcm run byzantine --plugin examples/attack.py --set attacks.1.kind=flicker"""

import dcm


@dcm.attack("flicker")
def flicker(step, attempt, *, size: float = 0.5, chance: float = 0.3):
    """Add `size` with probability `chance` in each round. The default is below the silencing threshold."""
    if attempt.rng.random() < chance:
        return step + size
    return step
