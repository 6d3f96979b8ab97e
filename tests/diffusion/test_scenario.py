"""Validation of the top-level keys, [estimator] and [[attacks]], and of their combinations."""

import pytest

import dcm
from tests.diffusion.file_fixtures import SMALL_TABLE, WIDE_TABLE, load_file_scenario
from tests.diffusion.fixtures import load_scenario

ROBUST_POOL = {"estimator.adapt": "tobit-newton", "estimator.combine": "robust-pool"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"estimator.poll": 1.5}, "poll: input should be less than or equal to 1"),
        ({"estimator.combine": "wsvd"}, "did you mean 'wsvdd'"),
        ({"estimator.combine": None}, "name one in estimator.combine"),
        ({"estimator.combine": "uniform", "estimator.poll": 0.5}, "unknown key 'poll'"),
        ({"attacks.1.nodes": [2, 3, 16]}, "attacks.1.nodes: unknown node 'n16'"),
        ({"attacks.1.nodes": [2, 3, "n3"]}, "n3 is listed twice"),
        ({"attacks.1.count": 6}, "only 5 to draw from"),
        ({"attacks.1.start": 2000}, "attacks.1.start: .* rounds = 2000"),
        ({"attacks.1.nodes": list(range(1, 16)), "attacks.1.count": None}, "leave one honest"),
        ({"topology": {"edges": [["a1", "b"]]}, "data": {}, "attacks": []}, "a1 is an aggregator's name"),
        ({"signed_rounds": 2001}, "only 2000 rounds"),
        ({"signature": "dsa", "signed_rounds": 0}, "needs at least 1"),
        (
            {"signature": "dsa", "topology": {"shape": "ring", "nodes": 2000}, "data": {}},
            "at most 1000 nodes",
        ),
        (
            {"network.partitions": [{"sides": [["n1"], ["n2"]], "duration": 1, "start": 500}]},
            "increase signed_rounds",
        ),
        ({"trials": 10**6, "rounds": 10**6}, "fewer trials or rounds"),
        (
            {"topology": {"shape": "complete", "nodes": 200}, "data": {}, "estimator.window": 100},
            "a trial would hold",
        ),
    ],
)
def test_invalid_linear_scenario_is_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        load_scenario(overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"estimator.basis": "legendr"}, "did you mean 'legendre'"),
        ({"estimator.basis": "linear", "estimator.order": 3}, "order goes with a nonlinear basis"),
        ({"estimator.combine": "wsvdd"}, "does not go with"),
        ({"estimator.combine": "robust-pool"}, "does not go with"),
        (ROBUST_POOL | {"estimator.sigma": "common"}, "fits alone"),
        ({"attacks": [{"kind": "overconfident", "nodes": [1]}]}, "needs adapt = tobit-newton"),
    ],
)
def test_invalid_nonlinear_scenario_is_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load("censored-diffusion", overrides)


@pytest.mark.parametrize(
    ("table", "overrides", "data", "message"),
    [
        (SMALL_TABLE, {}, {"passes": 10**7}, "exceed the limit of 50,000,000"),
        (SMALL_TABLE, {"rounds": 100}, {}, "rounds: with data.file, its rows and data.passes set"),
        (SMALL_TABLE, {"attacks": [{"kind": "link", "nodes": [1], "ramp": 10**400}]}, {}, "attacks.1.ramp"),
        (WIDE_TABLE, {}, {"layout": "wide", "neighbour_lags": [1]}, "requires an explicit topology"),
    ],
)
def test_invalid_file_scenario_is_rejected(table, overrides, data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_scenario(tmp_path, table, overrides, **data)
