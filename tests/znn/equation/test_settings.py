import tomllib

import numpy as np
import pytest
import tomli_w
from pydantic import ValidationError

from dcm.errors import InputError
from dcm.znn.equation import EquationSettings

IDENTITY = [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "table",
    [
        {"P": IDENTITY, "Q": ["w*t", 0.1], "initial": [1, 2], "truth": ["w*t", 0.1], "define": {"w": 2}},
        {"form": "inverse", "P": np.eye(2), "noise": 1},
        {"form": "sylvester", "A": ((1, 0), (np.float32(2), "t")), "B": "2+t", "C": [1, 2]},
        {"samples": "log.csv"},
    ],
)
def test_settings_round_trip_through_toml(table):
    settings = EquationSettings(**table)
    toml_text = tomli_w.dumps(settings.model_dump(exclude_none=True))
    assert EquationSettings(**tomllib.loads(toml_text)) == settings


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "P is missing"),
        ({"P": IDENTITY}, 'Q is missing.*form = "inverse"'),
        ({"A": IDENTITY, "B": IDENTITY, "C": IDENTITY}, 'A is not used.*form = "sylvester"'),
        ({"p": IDENTITY, "Q": IDENTITY}, "did you mean 'P'"),
        ({"form": "silvester"}, "did you mean 'sylvester'"),
        ({"samples": "log.csv", "P": IDENTITY}, "both given"),
        ({"samples": "log.csv", "truth": ["x"]}, "truth row 1, column 1"),
        ({"P": IDENTITY, "Q": [1, 2, 3]}, "P is 2×2 and Q is 3×1"),
        ({"P": [[1, 2], [3]], "Q": IDENTITY}, "P row 2 has length 1"),
        ({"P": [1, 2], "Q": IDENTITY}, "P row 1 is not a list"),
        ({"P": [], "Q": IDENTITY}, "P is empty"),
        ({"P": IDENTITY, "Q": []}, "Q is empty"),
        ({"P": IDENTITY, "Q": [1, True]}, "Q row 2, column 1 is a bool"),
        ({"P": IDENTITY, "Q": [1, float("nan")]}, "Q row 2, column 1 is not finite"),
        ({"P": IDENTITY, "Q": [1, 2], "initial": IDENTITY}, "initial is 2×2.*2×1"),
        ({"P": [[1] * 1001], "Q": [1]}, "limit is 1,000"),
        ({"form": "sylvester", "A": [[1, 2]], "B": IDENTITY, "C": IDENTITY}, "A is 1×2.*square"),
        ({"form": "sylvester", "A": IDENTITY, "B": 1, "C": IDENTITY}, "must be 2×1"),
        ({"form": "sylvester"} | dict.fromkeys("ABC", np.eye(32)), "1,000 unknowns"),
    ],
)
def test_invalid_table_gives_one_error_with_the_correction(table, message):
    with pytest.raises(ValidationError) as exc_info:
        EquationSettings(**table)
    (error,) = exc_info.value.errors()
    with pytest.raises(InputError, match=message):
        raise error["ctx"]["error"]
