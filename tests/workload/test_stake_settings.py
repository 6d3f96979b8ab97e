import pytest
from web3 import EthereumTesterProvider, Web3

import dcm

STAKE = {"aggregation.screen": "verify", "stake.deposit": 100}


@pytest.mark.parametrize(("value", "expected"), [(1e18, 10**18), (3.2e23, 32 * 10**22), (2**70, 2**70)])
def test_amount_is_the_decimal_value_and_survives_the_stored_scenario(value, expected, tmp_path):
    scenario = dcm.load("paper", STAKE | {"stake.deposit": value})
    (tmp_path / "stored.toml").write_bytes(scenario.to_toml())
    assert dict(dcm.load(tmp_path / "stored.toml").stake) == {
        "deposit": expected,
        "fee": 0,
        "exit_delay": 86_400,
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"stake.deposit": 0.5}, "stake.deposit: expected a whole number of wei"),
        ({"stake.deposit": -1}, "stake.deposit"),
        ({"stake.deposit": 2**112}, "stake.deposit"),
        ({"stake.fee": 101}, "fee = 101 exceeds deposit = 100"),
        ({"stake.exit_delay": 59}, "stake.exit_delay"),
        ({"stake.exit_delay": 2**32}, "stake.exit_delay"),
        ({"aggregation.screen": "cluster"}, "stake cannot be used with the screen cluster"),
    ],
)
def test_invalid_stake_is_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load("paper", STAKE | overrides)


def test_stake_is_rejected_with_a_screen_from_a_plugin(plugin):
    plugin("@dcm.screen\ndef strict(steps, case):\n    return dcm.Screening(False, True)")
    with pytest.raises(dcm.InputError, match="the screen strict"):
        dcm.load("paper", STAKE | {"aggregation.screen": "strict"})


def test_stake_is_rejected_in_a_run_that_admits_nobody():
    with pytest.raises(dcm.InputError, match="admits no new workers"):
        dcm.load("resilient-diffusion", {"stake.deposit": 100})


@pytest.mark.parametrize("ledger", ["embedded", "none"])
def test_stake_is_rejected_on_a_chain_without_value_and_time(ledger, tmp_path):
    with pytest.raises(dcm.InputError, match="stake needs a chain with value and time"):
        dcm.run(dcm.load("paper", STAKE | {"ledger": ledger, "signature": "ed25519"}), tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("no_report")
def test_a_scenario_with_stake_can_be_reproduced_and_swept(tmp_path):
    overrides = {"rounds": 4, "signature": "ed25519", "aggregation.screen": "verify", "stake.deposit": 10**18}
    overrides |= {f"groups.{group}.workers": 1 for group in (1, 2, 3, 4)}
    scenario = dcm.load("paper", overrides | {"replacements": [{"node": "a2", "round": 1}]})
    result = dcm.run(scenario, tmp_path / "run", web3=Web3(EthereumTesterProvider()))
    assert dcm.reproduce(tmp_path / "run").differences == []
    (row,) = dcm.sweep(scenario, out=tmp_path / "sweep", seeds=1, jobs=1).rows
    assert row["mae"] == result.summary["mae"]
