from itertools import count

import pytest

import dcm
from tests.sweeps.fixtures import SMALL_SCENARIO, run_small_sweep

pytestmark = pytest.mark.usefixtures("no_report")


def test_signatures_stay_enabled_for_an_attack_that_they_prevent(tmp_path):
    attack = {"attacks": [{"kind": "impersonate", "nodes": ["w1.1"]}]}
    signed_mae = dcm.run(dcm.load(SMALL_SCENARIO, attack | {"ledger": "none"})).summary["mae"]
    assert run_small_sweep(tmp_path / "default", 1, overrides=attack).rows[0]["mae"] == signed_mae
    unsigned_sweep = run_small_sweep(tmp_path / "unsigned", 1, overrides=attack | {"signature": "none"})
    assert unsigned_sweep.rows[0]["mae"] != signed_mae


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"round": [1, 2]}}, "with round = 1: unknown key 'round': did you mean 'rounds'"),
        ({"vary": {"rounds": [5, 0]}}, "with rounds = 0: rounds"),
        ({"vary": {"rounds": [5, 5.0]}}, "duplicate value"),
        ({"vary": {"rounds": []}}, "at least one value"),
        ({"vary": {"aggregation.screen": "none"}}, "a list of values"),
        ({"vary": {"seed": [1, 2]}}, "--seeds varies it"),
        ({"vary": {"rounds": [5]}, "overrides": {"rounds": 5}}, "both set and varied"),
        ({"overrides": {"ledger": "embedded"}}, "keeps no ledger"),
        ({"overrides": {"seed": 2**63 - 1}}, "under 2"),
        ({"vary": {"rounds": count(1)}}, "the limits are 10,000"),
        ({"seeds": 10**12}, "the limits are"),
        ({"seeds": 0}, "1 or more"),
        ({"scheduler": "http://127.0.0.1"}, "tcp://HOST:PORT"),
        ({"jobs": 0}, "from 1 to"),
        ({"jobs": 1, "scheduler": "tcp://127.0.0.1:1"}, "mutually exclusive"),
    ],
)
def test_invalid_input_is_rejected_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        run_small_sweep(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
