import numpy as np
import pytest

import dcm
from tests.diffusion.fixtures import load_scenario


def test_spread_preserves_the_mean_of_each_cluster():
    source = load_scenario(data__spread=0.3).experiment.source
    assert source.optima[:5].mean(axis=0) == pytest.approx(source.truth[0])
    assert np.linalg.norm(source.optima - source.truth, axis=1).mean() == pytest.approx(0.3, rel=0.2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"topology": {"shape": "ring", "nodes": 4}}, "truth has 3 rows, but the topology has 1"),
        ({"data.truth": [[1, 2], [1], [3, 4]]}, "the same number for every cluster"),
        ({"data.truth": [[1, "x"]]}, r"data.truth: .*numbers"),
        ({"data.noise_variance": [1, 2]}, "2 entries for 15 nodes"),
        ({"data.noise_variance": [0.1, -1]}, r"data.noise_variance: .*from 0"),
        ({"data.input_variance": 0}, "input_variance must be greater than 0"),
    ],
)
def test_invalid_settings_are_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        load_scenario(overrides)
