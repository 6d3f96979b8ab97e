import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import dcm
from dcm.regression.terms import Expansion
from tests.diffusion.file_fixtures import TABLE, load_file_scenario

MODEL = dcm.Fit(["a", "b"], {"const": 0.5, "a": 1.0, "b": -2.0}, None, 0.0, 2.0, Expansion("linear", 1, 1))


@pytest.mark.filterwarnings("error:this model")
def test_predictions_and_holdout_score_match_quadrature(tmp_path):
    scenario = load_file_scenario(tmp_path, TABLE, lower=0, upper=2, holdout=0.25)
    result = dcm.run(scenario, tmp_path / "run")
    u, readings, *_ = scenario.experiment.source.holdout_rows
    mean = u @ list(result.summary["coefficients"].values())
    noise = result.summary["sigma"] * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    expected = (mean[:, None] + noise).clip(0, 2).mean(axis=1)
    assert (len(readings), result.summary["rows"]["fitted"]) == (150, 450)
    assert result.predict(u[:, 1:], latent=True) == pytest.approx(mean)
    model = dcm.fitted(tmp_path / "run")
    assert model.predict({"B": u[:, 2], "a": u[:, 1]}) == pytest.approx(expected, abs=1e-4)
    assert result.summary["holdout"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((readings - expected) ** 2)), rel=1e-4
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE[["a"]], "unknown column 'b'"),
        ([[1, 2, 3]], "rows of a, b"),
        ("x", "numbers"),
        ({"a": [1, 2], "b": [1, 2, 3]}, r"differ in length: \[2, 3\]"),
    ],
)
def test_invalid_data_is_rejected(data, message):
    with pytest.raises(dcm.InputError, match=message):
        MODEL.predict(data)


def test_unpickled_model_predicts_without_importing_diffusion():
    program = (
        "import pickle, sys; model = pickle.load(sys.stdin.buffer); "
        "print(model.predict([1, 0])[0], 'dcm.diffusion' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(MODEL))
    assert output.split() == [b"1.5", b"False"]
