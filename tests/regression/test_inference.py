"""Standard errors and intervals, against numerical derivatives of scipy's likelihood, and their coverage."""

import numpy as np
import pytest
from scipy import stats

import dcm
from scripts.interval_coverage import generate_station_table, measure_coverage
from tests.diffusion.file_fixtures import TABLE, load_file_scenario, load_file_source

STATIONS = generate_station_table(seed=1, time_count=15, station_count=4)
STATION_KEYS = {"node": "station", "time": "time", "lower": 0}


def compute_jackknife_errors(table, weights, sigmas):
    """Differentiate in Olsen's parameters (w / sigma, 1 / sigma), in which dcm's Newton steps are exact."""
    u, y, sigma = np.c_[np.ones(len(table)), table.x], table.y.to_numpy(), sigmas[0]
    point, steps = np.append(weights, 1) / sigma, 1e-4 * np.eye(3)

    def compute_log_likelihoods(parameters):
        model = stats.norm(u @ parameters[:2] / parameters[2], 1 / parameters[2])
        return np.bincount(table.time, np.where(y <= 0, model.logcdf(0), model.logpdf(y)))

    def differentiate(function):
        return lambda x: np.stack([(function(x + step) - function(x - step)) / 2e-4 for step in steps], -1)

    scores = differentiate(compute_log_likelihoods)(point)
    hessians = differentiate(differentiate(compute_log_likelihoods))(point)
    newton_steps = np.linalg.solve(hessians.sum(axis=0) - hessians, scores[..., None])[..., 0]
    changes = sigma * (newton_steps @ np.block([[np.eye(2), np.zeros((2, 1))], [-weights, -sigma]]))
    return np.sqrt((changes**2).sum(axis=0) * (len(scores) - 1) / len(scores))


def test_shared_times_give_the_jackknife_sandwich_and_student_intervals(tmp_path):
    result = dcm.run(load_file_scenario(tmp_path, STATIONS, **STATION_KEYS), tmp_path / "run")
    batch, model = result.summary["batch"], dcm.fitted(tmp_path / "run")
    weights = np.array(list(batch["coefficients"].values()))
    errors = compute_jackknife_errors(STATIONS, weights, [batch["sigma"]])
    assert batch["time_clusters"] == 15
    assert [*model.standard_errors.values(), batch["sigma_standard_error"]] == pytest.approx(errors, rel=1e-4)
    assert model.confidence_intervals["x"] == pytest.approx(
        stats.t.interval(0.95, 14, weights[1], errors[1]), rel=1e-4
    )
    assert model.p_values["x"] == pytest.approx(2 * stats.t.sf(weights[1] / errors[1], 14), rel=1e-3)
    assert batch["independent_standard_errors"]["x"] < errors[1]
    table = result.scenario.tabulate_summary(result.summary)
    assert dict(zip(table.header, table.rows[1], strict=True))["p-value"] == f"{model.p_values['x']:.2g}"
    assert "clustered by 15 times" in table.note


def test_per_node_sigmas_give_about_the_errors_of_refitting_without_each_time(tmp_path):
    table, overrides = generate_station_table(2, 40, 3), {"estimator.sigma": "per-node"}
    weights = [
        load_file_source(tmp_path, table[table.time != time], overrides, **STATION_KEYS).batch_fit.weights
        for time in range(40)
    ]
    errors = load_file_source(tmp_path, table, overrides, **STATION_KEYS).inference.standard_errors
    assert errors == pytest.approx(np.sqrt(39 * np.var(weights, axis=0)), rel=0.1)


@pytest.mark.parametrize("times", [np.arange(600), np.zeros(600)], ids=["distinct", "single"])
def test_rows_without_clusters_give_normal_intervals(times, tmp_path):
    table = TABLE.assign(time=times, node=np.arange(600) % 3)
    source = load_file_source(tmp_path, table, node="node", time="time")
    fit, inference = source.batch_fit, source.inference
    assert inference.cluster_count is None
    expected = stats.norm.interval(0.95, fit.weights, fit.standard_errors)
    assert inference.confidence_intervals == pytest.approx(np.transpose(expected))


def test_term_that_one_time_determines_keeps_at_least_its_unclustered_error(tmp_path):
    table = STATIONS.assign(event=1 * (STATIONS.time == STATIONS.time[STATIONS.y.argmax()]))
    source = load_file_source(tmp_path, table, **STATION_KEYS)
    assert np.isfinite(source.inference.standard_errors).all()
    assert (source.inference.standard_errors >= source.batch_fit.standard_errors).all()


def test_intervals_cover_the_slope_under_shared_weather():
    clustered, independent = measure_coverage(range(80), time_count=20, station_count=6, passes=1)
    assert 0.9 <= clustered <= 0.99
    assert independent < 0.75
