"""Nearest-neighbor mixing (Allouah et al., 2023), which `aggregation.mixing` applies before a screen."""

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norms


def mix_nearest_neighbors(steps: FloatArray, fraction: float) -> FloatArray:
    """Replace each of n steps by the mean of the n − ⌊`fraction`·n⌋ nearest ones, itself included.

    It uses no BLAS, so that every machine selects the same neighbors. Ties go to the earlier step.
    """
    neighbor_count = len(steps) - int(fraction * len(steps))

    def average_neighbors(step: FloatArray) -> FloatArray:
        indices = np.argsort(compute_norms(steps - step), kind="stable")[:neighbor_count]
        return np.add.accumulate(steps[np.sort(indices)])[-1] / neighbor_count  # type: ignore[no-any-return]

    distinct_steps = {step.tobytes(): step for step in steps}
    means = {key: average_neighbors(step) for key, step in distinct_steps.items()}
    return np.array([means[step.tobytes()] for step in steps])
