"""An activation. Try: dcm run paper --plugin examples/activation.py --set groups.1.activation=soft-sign"""

import numpy as np
from pydantic import PositiveFloat

import dcm


@dcm.activation("soft-sign")
def soft_sign(error, *, width: PositiveFloat = 1.0):
    """Approximately linear for errors much smaller than `width`, and bounded by ±`width`."""
    return error / (1 + np.abs(error) / width)
