import numpy as np
import pytest

import dcm
from tests.diffusion.file_fixtures import TABLE, generate_readings, load_file_scenario


@pytest.mark.parametrize("kinds", [["link"], ["stealth"], ["false-data", "overconfident"]])
def test_attacks_corrupt_metropolis_but_not_robust_pool(kinds, tmp_path):
    attacks = [{"kind": kind, "nodes": [2, 7]} for kind in kinds]

    def measure_prediction_gap(combine):
        overrides = {"topology.nodes": 9, "estimator.combine": combine, "attacks": attacks}
        scenario = load_file_scenario(tmp_path, generate_readings(2700), overrides, lower=0)
        try:
            return dcm.run(scenario).summary["prediction_gap"]
        except dcm.Stopped:
            return np.inf

    assert measure_prediction_gap("robust-pool") < 0.15
    assert measure_prediction_gap("metropolis") > 1


@pytest.mark.parametrize("start", [0, 100])
@pytest.mark.parametrize("size", [1e160, 1e300])
def test_false_data_that_overflows_does_not_affect_honest_nodes(size, start, tmp_path):
    attack = {"kind": "false-data", "nodes": [2], "size": size, "start": start}
    overrides = {"estimator.combine": "robust-pool", "attacks": [attack]}
    assert dcm.run(load_file_scenario(tmp_path, TABLE, overrides)).summary["prediction_gap"] < 0.15
