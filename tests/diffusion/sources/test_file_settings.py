import pytest

import dcm
from tests.diffusion.file_fixtures import SMALL_TABLE, load_file_scenario


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"target": None}, "target is missing"),
        ({"lower": 2, "upper": 1}, "lower = 2 must be below upper = 1"),
        ({"lags": [1]}, 'lags requires layout = "wide"'),
        ({"layout": "wide", "lags": [1, 1]}, r"lags = \[1, 1\] lists a lag twice"),
    ],
)
def test_inconsistent_keys_are_rejected(data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_scenario(tmp_path, SMALL_TABLE, **data)
