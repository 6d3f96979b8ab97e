import numpy as np
import pytest

from dcm.plotting.axes import select_extreme_indices
from dcm.plotting.limits import MAX_CURVE_POINTS


@pytest.mark.parametrize("point_count", [MAX_CURVE_POINTS + 1, 100_000, 1_234_567])
def test_downsampling_preserves_both_ends_and_every_isolated_spike(point_count):
    values = np.random.default_rng(point_count).random(point_count)
    spike_indices = np.linspace(1, point_count - 2, 50).astype(int)
    values[spike_indices] = np.resize([9, -9], 50)
    values[spike_indices + 1] = np.nan
    indices = select_extreme_indices(values)
    assert len(indices) <= MAX_CURVE_POINTS + 2
    assert {0, *spike_indices, point_count - 1} <= set(indices)
    assert (np.diff(indices) > 0).all()
