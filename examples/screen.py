"""A screen. Try: dcm run paper --plugin examples/screen.py --set aggregation.screen=near-median"""

import numpy as np
from pydantic import PositiveFloat

import dcm


@dcm.screen("near-median")
def near_median(steps, case, *, limit: PositiveFloat = 0.1):
    """Mark steps with an entry more than `limit` from the group's median, and average the others."""
    is_outlier = np.abs(steps - np.median(steps, axis=0)).max(axis=(1, 2)) > limit
    return dcm.Screening(accepted=~is_outlier, marked=is_outlier)
