"""Whole runs of streams, against recorded files and against the equations that the samples come from."""

import csv
import gc
import re
import tomllib
from copy import replace
from pathlib import Path

import numpy as np
import pytest

import dcm
from dcm.znn.streams import computation, row_log
from dcm.znn.streams.codec import StreamCodec
from tests.znn.streams.signals import (
    PERIOD,
    SQUARE,
    compute_P,
    compute_Q,
    create_scenario,
    encode_row,
    format_csv,
    list_groups,
    list_rows,
    run_stream,
)

SIGNED = {"signature": "ed25519"}
TALL = {
    "P": lambda t: np.vstack([compute_P(t), compute_Q(t)[:1]]),
    "Q": lambda t: np.vstack([compute_Q(t), compute_P(t)[:1]]),
}
WIDE = {"P": lambda t: np.hstack([compute_P(t), compute_Q(t)[:, :1]]), "Q": compute_Q}
ILL_CONDITIONED = {"P": lambda t: compute_P(t) * [1, 1e-5], "Q": compute_Q}
SYLVESTER = {"A": compute_P, "B": lambda t: compute_P(t + 1), "C": compute_Q}
ARMS = [
    {"urdf": "panda", "initial": [0, -0.3, 0, -2.2, 0, 2, 0.8], "base": base}
    for base in ([0] * 6, [1, 0, 0, 0, 0, "pi"])
]


def compute_prediction_errors(result):
    return [
        np.linalg.norm(compute_P(t + PERIOD) @ X - compute_Q(t + PERIOD))
        for t, X in zip(result.t, result.solution, strict=True)
    ]


def tabulate(tables):
    return {row[0]: row[1] for table in tables for row in table.rows}


@pytest.fixture
def sign_anything(monkeypatch):
    """Makes the source sign each item of `input` as it is."""
    monkeypatch.setattr(StreamCodec, "read_samples", lambda _, payloads: iter(payloads))


@pytest.mark.parametrize(
    ("matrices", "keys", "start_time"),
    [
        (SQUARE, {"equation": {"noise": 1e-3, "initial": [[1, 0], [0, 1]]}}, 0),
        (SQUARE, {"groups": list_groups("taylor", "double-integral", "znn5")}, 1.7e9),
        ({"P": compute_P}, {"equation": {"form": "inverse"}}, -3),
        (TALL, {}, 0),
        (WIDE, {"aggregation": {"screen": "trust-region"}}, 0),
        (ILL_CONDITIONED, {}, 0),
        (SYLVESTER, {"equation": {"form": "sylvester"}}, 0),
        # Group 1 then needs a sample from before the annex's history, to score its last candidate.
        (SQUARE, {"attacks": [{"kind": "bias", "nodes": ["w1.1"], "start": 2, "stop": 11}]}, 0),
    ],
)
def test_an_evenly_spaced_file_gives_the_recorded_runs_numbers(tmp_path, matrices, keys, start_time):
    path = tmp_path / "samples.csv"
    path.write_text(format_csv(list_rows(np.arange(15) * PERIOD, matrices, start_time)))
    scenario = create_scenario(matrices, **{"groups": list_groups("znn2", "znn4", "znn5"), **keys})
    streamed = dcm.run(scenario, input=path)
    equation = {**scenario.get("equation", {}), "samples": path}
    recorded = dcm.run({**scenario, "stream": None, "equation": equation})
    for name in "solution", "weights", "error", "group_errors":
        np.testing.assert_allclose(streamed.arrays[name][:-1], recorded.arrays[name], rtol=1e-11, atol=1e-11)
    assert np.isnan(streamed.error[-1])
    for key in "mae", "max_error", "rounding_bound":
        assert streamed.summary.get(key, 0) == pytest.approx(recorded.summary.get(key, 0), rel=1e-6)


@pytest.mark.parametrize(("arm_count", "signal_count"), [(1, 3), (2, 6)])
def test_a_robots_target_gives_the_recorded_runs_joints_across_a_wrapped_angle(
    tmp_path, arm_count, signal_count
):
    pytest.importorskip("pinocchio")
    t = np.arange(14) * 0.01
    roll = (3.125 + 0.3 * t + np.pi) % (2 * np.pi) - np.pi
    rows = np.column_stack([t, 0.5 + 0.05 * t, 0.1 * t * t, 0.5 + 0 * t, roll, 0 * t, 0.2 * t])
    header = ",".join(["t", "x", "y", "z", "roll", "pitch", "yaw"][: signal_count + 1])
    np.savetxt(path := tmp_path / "target.csv", rows[:, : signal_count + 1], delimiter=",", header=header)
    equation = {"form": "robot", "arms": ARMS[:arm_count]}
    scenario = create_scenario(period=0.01, groups=list_groups("znn1", "znn5"), equation=equation)
    shapes = {"position": [3], "rpy": [3]} if signal_count == 6 else {"position": [3]}
    streamed = dcm.run({**scenario, **SIGNED, "stream": {"shapes": shapes}}, tmp_path / "run", input=path)
    recorded = dcm.run({**scenario, "stream": None, "equation": {**equation, "samples": path}})
    np.testing.assert_allclose(streamed.solution[:-1], recorded.solution, rtol=0, atol=1e-12)
    for key in "missed_rounds", "missed_intervals", "max_grasp_error":
        assert streamed.summary.get(key) == recorded.summary.get(key)
    assert dcm.audit(tmp_path / "run").sound


def test_a_robot_keeps_its_velocity_limit_between_early_samples():
    pytest.importorskip("pinocchio")
    equation = {"form": "robot", "relative": True, "arms": [{**ARMS[0], "velocity": [1] * 7}]}
    scenario = create_scenario(period=0.01, equation=equation, stream={"shapes": {"position": [3]}})
    times = np.cumsum([0, 0.006, 0.05, 0.005, 0.01])
    result = dcm.run(scenario, input=[{"t": t, "position": [0, 0.3, 0]} for t in times])
    motions = abs(np.diff(result.solution[:, :, 0], axis=0)).max(axis=1)
    np.testing.assert_allclose(motions, [0.006, 0.01, 0.005, 0.01], rtol=1e-9)
    assert "in rounds 0 to 3" in result.warnings[0]


def test_extrapolation_is_exact_for_a_quintic_at_uneven_times():
    matrices = {"P": lambda t: np.array([[2.0]]), "Q": lambda t: np.array([[(t - 0.3) ** 5 * 1000 + t]])}
    times = np.cumsum(np.random.default_rng(1).uniform(0.6, 4, 12)) * PERIOD
    result = run_stream(times, matrices, groups=list_groups("znn5"))
    expected = [matrices["Q"](t + PERIOD) / 2 for t in times]
    np.testing.assert_allclose(result.solution[5:], expected[5:], atol=1e-10)


def test_derivatives_are_exact_for_a_parabola_at_uneven_times():
    matrices = {"P": lambda t: np.array([[1.0]]), "Q": lambda t: np.array([[3 * t * t - t]])}
    times = np.cumsum(np.random.default_rng(2).uniform(0.6, 4, 8)) * PERIOD
    expected = 3 * times**2 - times + PERIOD * (6 * times - 1)
    np.testing.assert_allclose(run_stream(times, matrices).solution[2:, 0, 0], expected[2:], atol=1e-13)


@pytest.mark.parametrize("gap", [0.5, 20, 1e6])
def test_after_a_long_gap_the_models_start_again(gap):
    times = np.concatenate([np.arange(7) * PERIOD, gap + np.arange(8) * PERIOD])
    result = run_stream(times, groups=list_groups("znn5"))
    errors = compute_prediction_errors(result)
    assert max(errors) < 0.2
    assert errors[-1] < 1e-5
    assert result.summary["sample_gaps"] == 1


def test_with_missing_samples_the_summary_has_the_error_of_the_predictions(tmp_path):
    indices = np.flatnonzero(np.random.default_rng(0).random(80) > 0.3)
    result = run_stream(indices * PERIOD, out=tmp_path / "run", steady_state_start=0.2)
    is_steady, is_on_time = (indices[:-1] - indices[0]) * PERIOD >= 0.2, np.diff(indices) == 1
    expected = np.mean(np.array(compute_prediction_errors(result))[:-1][is_steady & is_on_time])
    assert result.summary["on_time_mae"] == pytest.approx(expected)
    assert result.summary["mistimed_samples"] == np.sum(is_steady & ~is_on_time)
    (warning,) = result.warnings
    assert warning.endswith(f"the mean error is {expected:.3g}")


@pytest.mark.parametrize(("interval", "warning_count"), [(0.6, 1), (1, 0), (1.4, 1), (2, 1)])
def test_a_period_that_is_not_the_interval_gives_a_warning(interval, warning_count):
    result = run_stream(np.arange(30) * interval * PERIOD, groups=list_groups("znn3"))
    assert ["check" in warning for warning in result.warnings] == [True] * warning_count
    assert "on_time_mae" not in result.summary


def test_the_error_is_that_on_the_next_sample_and_rounds_limits_the_run():
    times = np.array([0, 1, 3, 4, 5, 6]) * PERIOD
    result = run_stream(times, rounds=4)
    expected = [
        np.linalg.norm(compute_P(t) @ X - compute_Q(t))
        for t, X in zip(times[1:4], result.solution, strict=False)
    ]
    np.testing.assert_allclose(result.error, [*expected, np.nan], rtol=1e-12)
    assert (result.summary["status"], result.summary["rounds"]) == ("complete", 4)


@pytest.mark.parametrize("screen", ["verify", "trust-region"])
def test_a_preconditioner_starts_when_the_condition_number_needs_it(screen):
    matrices = {"P": lambda t: compute_P(t) * [1, np.exp(-4 * t)], "Q": compute_Q}
    result = run_stream(np.arange(40) * PERIOD, matrices, aggregation={"screen": screen})
    assert result.summary["rounding_bound"] < 1e-10
    exact = np.linalg.solve(matrices["P"](40 * PERIOD), compute_Q(40 * PERIOD))
    assert np.linalg.norm(result.solution[-1] - exact) < 0.05 * np.linalg.norm(exact)
    assert not any(node["marks"] for node in result.nodes)


@pytest.mark.parametrize("model", ["znn1", "znn4", "znn5"])
def test_after_a_late_preconditioner_a_stream_matches_the_recorded_file(model, tmp_path):
    matrices = {"P": lambda t: np.diag([1, 0.04 - 0.01 * t]), "Q": compute_Q}  # above 10π from sample 24 on
    (tmp_path / "samples.csv").write_text(format_csv(list_rows(np.arange(36) * PERIOD, matrices)))
    scenario = create_scenario(matrices, groups=list_groups(model))
    streamed = dcm.run(scenario, input=tmp_path / "samples.csv")
    del scenario["stream"]
    recorded = dcm.run(scenario | {"equation": {"samples": str(tmp_path / "samples.csv")}})
    np.testing.assert_allclose(streamed.solution[27:-1], recorded.solution[27:], rtol=0, atol=1e-10)


def test_signed_unusable_samples_give_rounds_without_a_step_and_change_nothing_else(tmp_path, sign_anything):
    rows = list_rows(np.arange(12) * PERIOD)
    unusable = {
        0: b"short",
        3: encode_row({**rows[2], "P": np.ones((2, 2))}),
        4: encode_row(rows[1]),
        8: encode_row({**rows[5], "t": np.nan}),
        10: encode_row({**rows[6], "Q": np.full((2, 2), np.inf)}),
    }
    payloads = list(map(encode_row, rows))
    scenario = create_scenario(groups=list_groups("znn4", "znn5"))
    clean = dcm.run(scenario, input=payloads)
    for round_number, payload in unusable.items():
        payloads.insert(round_number, payload)
    result = dcm.run(scenario | SIGNED, tmp_path / "run", input=payloads)

    is_usable = ~np.isin(np.arange(len(payloads)), list(unusable))
    assert np.array_equal(result.solution[is_usable], clean.solution)
    assert not result.weights[~is_usable].any()
    assert np.isnan(result.t[~is_usable]).all()
    assert np.array_equal(result.error[np.isfinite(result.error)], clean.error[:-1])
    assert (result.summary["unusable_samples"], result.summary["view_changes"]) == (5, 0)
    assert not any(node["marks"] for node in result.nodes)
    assert dcm.audit(tmp_path / "run").sound
    assert "unusable: P is singular" in tabulate(dcm.show(tmp_path / "run", round=3))["sample"]
    assert tabulate(dcm.show(tmp_path / "run", node="s1"))["unusable samples"] == "rounds 0, 3-4, 8, 10"


def test_a_stream_that_ends_in_unusable_samples_has_failed(sign_anything):
    payloads = [*map(encode_row, list_rows(np.arange(12) * PERIOD)), *[b"x"] * 5]
    with pytest.raises(dcm.Stopped, match=r"round 12 or later.*5 of the signed samples were unusable"):
        dcm.run(create_scenario(), input=payloads)


def test_a_source_cannot_get_a_worker_marked_by_an_extrapolation_that_overflows():
    rows = [
        {"t": index * PERIOD, "P": [[1e-200, value], [value, 1e-200]], "Q": np.eye(2)}
        for index, value in enumerate([2.0, 1.0, 1.0])
    ]
    result = dcm.run(create_scenario(groups=list_groups("znn5", "znn3")), input=rows)
    assert result.weights[1].tolist() == [0, 1]
    assert not any(node["marks"] for node in result.nodes)


@pytest.mark.parametrize(("gain", "sample_count"), [(3, 40), (2.02, 30)])
def test_fast_and_slow_divergence_stop_the_run(tmp_path, gain, sample_count):
    groups = [{"model": "znn1", "workers": 1, "gain": gain}]
    with pytest.raises(dcm.Stopped, match=r"diverged.*groups\.1\.gain") as stopped:
        run_stream(np.arange(sample_count) * PERIOD, out=tmp_path / "run", groups=groups, **SIGNED)
    assert (stopped.value.result.summary["rounds"] < sample_count) == (gain == 3)
    assert dcm.audit(tmp_path / "run").sound


@pytest.mark.parametrize(
    ("matrices", "time_step", "gain", "warning"),
    [
        (SQUARE, PERIOD, 0, "does not track"),
        (SQUARE, 4 * PERIOD, 1, "check period"),
        ({"P": lambda t: np.diag([1, t - 0.3]), "Q": compute_Q}, PERIOD, 1, "singular matrix or a pole in 1"),
    ],
)
def test_an_unreliable_result_has_a_warning(matrices, time_step, gain, warning):
    groups = [{"model": "znn3", "workers": 1, "gain": gain}]
    assert warning in " ".join(run_stream(np.arange(20) * time_step, matrices, groups=groups).warnings)


def test_a_stream_that_ends_before_its_steady_state_names_the_key():
    assert "steady_state_start" in run_stream(np.arange(9) * PERIOD, steady_state_start=100).warnings[0]


@pytest.mark.parametrize(("factor", "is_sound"), [(1 + 1e-14, True), (1 + 1e-6, False)])
def test_the_audit_tolerates_only_rounding_in_the_certified_error(tmp_path, monkeypatch, factor, is_sound):
    original = computation._RoundWithSample.__init__

    def scale_error(self, *arguments):
        original(self, *arguments)
        latest = self._monitor.latest
        self._monitor = replace(self._monitor, latest=latest._replace(error=factor * latest.error))

    with monkeypatch.context() as patch:
        patch.setattr(computation._RoundWithSample, "__init__", scale_error)
        run_stream(np.arange(6) * PERIOD, out=tmp_path / "run", **SIGNED)
    assert dcm.audit(tmp_path / "run").sound == is_sound


def test_the_example_runs_and_show_explains_its_rounds(tmp_path):
    examples, out = Path(__file__).parents[3] / "examples", tmp_path / "run"
    attack = {"kind": "bias", "nodes": ["w1.1"], "start": 5, "stop": 8}
    scenario = dcm.load(
        examples / "stream.toml", {"signature": "none", "ledger": "none", "attacks": [attack]}
    )
    dcm.run(scenario, out, input=examples / "stream.csv")
    with (out / "rounds.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[-1]["error"]) == (40, "")
    shown = tabulate(dcm.show(out, round=6))
    assert float(shown["previous error"]) == pytest.approx(float(rows[5]["error"]))
    assert (shown["t"], shown["Q"]) == ("0.3", "[[0.564642], [0.825336]]")
    assert tabulate(dcm.show(out, round=40))["end of stream"] == "s1 signed the end marker"
    assert (
        "in round 7, on its own signed result: its step misses"
        in tabulate(dcm.show(out, node="w1.1"))["last mark"]
    )


def test_past_rounds_leave_no_object_even_without_garbage_collection(monkeypatch):
    monkeypatch.setattr(row_log, "_BUFFER_SIZE", 1)
    object_counts = []

    def generate_rows():
        for index, row in enumerate(list_rows(np.arange(71) * PERIOD)):
            if index in (30, 70):
                types = map(type, gc.get_objects())
                object_counts.append(sum(str(each.__module__).startswith("dcm.znn") for each in types))
            yield row

    gc.disable()
    try:
        result = dcm.run(create_scenario(), input=generate_rows())
    finally:
        gc.enable()
    assert object_counts[1] <= object_counts[0]
    assert max(compute_prediction_errors(result)[5:]) < 0.02


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stream": {"shapes": {"P": [2, 2]}}}, "stream.shapes has P: P X = Q needs P and Q"),
        ({"stream": {"shapes": {"P": [2, 2], "Q": [3]}}}, "Q must have 2 rows"),
        ({"stream": {"shapes": {"P": [10**9, 10**9], "Q": [2]}}}, "exceed the limit of 8,191"),
        ({"equation": {"P": [[1]]}}, "P cannot be used with"),
        ({"equation": {"truth": [[1, 1], [1, 1]]}}, "truth cannot be used with"),
        ({"equation": {"disturbance": 1}}, "disturbance cannot be used with"),
        ({"equation": {"measurement_noise": 0.1}}, "measurement_noise cannot be used with"),
        ({"equation": {"initial": [["1j", 0], [0, 1]]}}, "must be real"),
        ({"equation": {"form": "minimize"}}, "cannot be streamed"),
        ({"duration": 2.0}, "duration cannot be used with"),
        ({"groups": [{"model": "znn5", "sample_count": 4}]}, "use at most 3"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(keys, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(create_scenario(**keys))


def test_the_examples_of_the_manual_work(capsys):
    page = (Path(__file__).parents[3] / "docs" / "streams.md").read_text()
    (table,), (program,) = (
        re.findall(rf"```{name}\n(.*?)```", page, re.DOTALL) for name in ("toml", "python")
    )
    assert dcm.load(tomllib.loads(table)).stream.timeout == 60
    exec(program, {})
    assert capsys.readouterr().out.count("nan") == 1
