import pytest

import dcm
from tests.support.runs import run_unsigned

PLUGIN = """
@dcm.screen
def rotating(steps, case):
    return dcm.Screening(step=1j * steps[0])

@dcm.attack
def rotate(step, attempt):
    return 1j * step
"""


@pytest.mark.parametrize(
    "keys", [{"aggregation__screen": "rotating"}, {"attacks": [{"kind": "rotate", "nodes": ["w1.1"]}]}]
)
def test_a_complex_step_is_rejected(keys, plugin):
    plugin(PLUGIN)
    with pytest.raises(dcm.InputError, match="returned complex numbers"):
        run_unsigned(rounds=2, **keys)
