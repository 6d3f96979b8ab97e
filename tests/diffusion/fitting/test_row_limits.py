"""Per-row limits, logarithms, indicator terms and fits without a constant, against scipy."""

import numpy as np
import pytest
from scipy import optimize, stats

import dcm
from tests.diffusion.file_fixtures import SIGNED, TABLE, load_file_scenario

LIMITS = TABLE.assign(low=np.resize([-1.0, 0.0, 0.8], 600), high=np.resize([1.5, 2.5], 600))
LIMIT_KEYS = {"inputs": ["a", "b"], "lower": "low", "upper": "high"}
SOILS = TABLE.assign(soil=np.resize(["sand", "clay", "loam"], 600), y=TABLE.y + np.resize([2, 0, -1], 600))


def compute_log_likelihoods(table, weights, sigma):
    model = stats.norm(np.c_[np.ones(len(table)), table.a, table.b] @ weights, sigma)
    censored = [model.logcdf(table.low), model.logsf(table.high)]
    return np.select([table.y <= table.low, table.y >= table.high], censored, model.logpdf(table.y))


def maximise_likelihood(table):
    def compute_cost(parameters):
        return -compute_log_likelihoods(table, parameters[:3], np.exp(parameters[3])).sum()

    return optimize.minimize(compute_cost, np.zeros(4), jac="3-point").x[:3]


def test_signed_nodes_the_batch_fit_and_the_holdout_use_each_rows_limits(tmp_path):
    table = LIMITS.assign(time=np.arange(600))
    scenario = load_file_scenario(tmp_path, table, SIGNED, time="time", holdout=0.25, **LIMIT_KEYS)
    summary = dcm.run(scenario, tmp_path / "run").summary
    expected, weights, holdout = (
        maximise_likelihood(table[:450]),
        list(summary["coefficients"].values()),
        table[450:],
    )
    assert list(summary["batch"]["coefficients"].values()) == pytest.approx(expected, abs=1e-6)
    assert (summary["verdict_code"], weights) == ("converged", pytest.approx(expected, abs=2e-3))
    log_likelihood = compute_log_likelihoods(holdout, weights, summary["sigma"]).mean()
    assert summary["holdout"]["log_likelihood"] == pytest.approx(log_likelihood, rel=1e-3)
    noise = summary["sigma"] * stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000)
    samples = np.clip(
        np.c_[np.ones(150), holdout.a, holdout.b] @ weights + noise, *holdout[["low", "high"]].values.T
    )
    errors = samples.mean(axis=0) - holdout.y.clip(holdout.low, holdout.high)
    assert summary["holdout"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert "false_estimates" not in summary
    assert dcm.audit(tmp_path / "run").finding is None


def test_robust_pool_uses_each_rows_limits(tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, LIMITS, {"estimator.combine": "robust-pool"}, **LIMIT_KEYS))
    assert list(result.summary["coefficients"].values()) == pytest.approx(
        maximise_likelihood(LIMITS), abs=0.04
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [(LIMIT_KEYS, "per-row limits"), ({"lower": 0.5, "constant": False}, r"requires data\.constant")],
)
def test_cr_dflaf_rejects_what_it_cannot_model(data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_scenario(tmp_path, LIMITS, {"estimator.adapt": "cr-dflaf"}, **data)


def test_log_model_predicts_readings_on_the_original_scale_and_says_so(tmp_path):
    table = TABLE.assign(y=np.exp(TABLE.y))
    result = dcm.run(load_file_scenario(tmp_path, table, transform="log", lower=0.5, upper=9))
    weights, model = list(result.summary["coefficients"].values()), dcm.fitted(result)
    assert weights == pytest.approx(
        maximise_likelihood(TABLE.assign(low=np.log(0.5), high=np.log(9))), abs=2e-3
    )
    mean = model.predict(table[:50], latent=True)
    assert mean == pytest.approx(np.c_[np.ones(50), table.a[:50], table.b[:50]] @ weights)
    noise = model.sigma * stats.norm.ppf((np.arange(4000)[:, None] + 0.5) / 4000)
    assert model.predict(table[:50]) == pytest.approx(
        np.exp(mean + noise).clip(0.5, 9).mean(axis=0), rel=1e-3
    )
    assert "original scale" in model.describe_prediction()
    assert "log scale" in model.describe_prediction(latent=True)
    assert "ln(y)" in result.scenario.tabulate_summary(result.summary).note


def test_log_model_of_a_wide_file_takes_lags_in_the_units_of_the_file(tmp_path):
    table = np.exp(TABLE[:100]).assign(time=np.arange(100))
    model = dcm.fitted(dcm.run(load_file_scenario(tmp_path, table, layout="wide", transform="log")))
    assert model.predict([np.e], latent=True) == pytest.approx(sum(model.coefficients.values()))
    with pytest.raises(dcm.InputError, match="row 1, column lag_1: 0 has no logarithm"):
        model.predict([1, 0])


@pytest.mark.parametrize("constant", [True, False])
def test_text_input_becomes_indicator_terms_in_the_fit_and_in_predict(constant, tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, SOILS, inputs=["a", "soil", "b"], constant=constant))
    u = np.c_[SOILS.a, SOILS.b, SOILS.soil.str.get_dummies()]
    expected = u @ np.linalg.lstsq(u, SOILS.y)[0]
    first_terms = ["const", "a"] if constant else ["a", "soil=clay"]
    assert list(result.summary["coefficients"]) == [*first_terms, "soil=loam", "soil=sand", "b"]
    assert result.predict(SOILS) == pytest.approx(expected, abs=5e-3)
    assert result.predict([SOILS.a[0], " sand", SOILS.b[0]]) == pytest.approx(expected[0], abs=5e-3)
    assert np.isnan(result.predict({"a": 0, "b": 0, "soil": [None, np.nan]})).all()
    with pytest.raises(dcm.InputError, match="row 1, column soil: unknown level 'peat'"):
        result.predict({"a": 0, "b": 0, "soil": ["clay", "peat"]})


@pytest.mark.parametrize(
    ("table", "data", "message"),
    [
        (TABLE, {"inputs": []}, "without terms"),
        (TABLE.assign(c=2 * TABLE.a), {}, "c is collinear with a:"),
        (TABLE.assign(c=0), {}, "c is constant"),
    ],
)
def test_model_without_a_constant_is_checked(table, data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_scenario(tmp_path, table, constant=False, **data)
