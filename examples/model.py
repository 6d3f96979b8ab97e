"""A model. Try: dcm run paper --plugin examples/model.py --set groups.3.model=look-ahead"""

import dcm


@dcm.model("look-ahead")
def look_ahead(now, *, reach: float = 1.0):
    """Extrapolate P and Q linearly by `reach` periods, and return A and b of the system A θ = b."""
    P = now.P + reach * now.period * now.dP
    Q = now.Q + reach * now.period * now.dQ
    return P, Q - P @ now.X
