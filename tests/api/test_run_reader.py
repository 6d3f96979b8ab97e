"""The oracles are the result that the run returned, and pandas' reading of the stored table."""

import inspect
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import dcm
from tests.support.runs import UNSIGNED, run_unsigned

FORMAT_1 = Path(__file__).parents[1] / "runs" / "formats" / "1"
SMALL_GROUPS = {f"groups.{group}.workers": 1 for group in (1, 2, 3, 4)}
SIGNED = {"signature": "ed25519", "ledger": "none"}
ZNN = {"kind": "znn", "rounds": 12, **UNSIGNED}
DIFFUSION = {"kind": "diffusion", "rounds": 30, "trials": 2, "topology": {"shape": "ring", "nodes": 4}}
SCENARIOS = {
    "linear": ZNN | {"equation": {"P": [["2+sin(t)", 0], [1, 3]], "Q": [["cos(t)", 1, 0], [0, "t", 2]]}},
    "stopped": ZNN | {"period": 0.25, "equation": {"P": [["1-t"]], "Q": [1]}},
    "complex": ZNN | {"equation": {"P": [["2+j*sin(t)", 0], [1, 3]], "Q": ["j", "t"]}},
    "federated": dcm.load("federated", UNSIGNED),
    "diffusion": DIFFUSION | UNSIGNED | {"signed_rounds": 3, "data": {"truth": [1.0, -0.5]}},
}


def run_to_end(scenario, out, **arguments):
    try:
        return dcm.run(scenario, out, **arguments)
    except dcm.Stopped as stopped:
        return stopped.result


def read_table(path):
    return pd.read_csv(path / "rounds.csv")


def assert_reopens_identically(result):
    opened = dcm.open_run(result.path)
    assert (opened.summary, opened.nodes, opened.warnings) == (result.summary, result.nodes, result.warnings)
    assert set(opened.arrays) == set(result.arrays)
    for name, array in result.arrays.items():
        np.testing.assert_array_equal(getattr(opened, name), array, strict=True)
    assert opened == result
    assert opened.scenario.to_toml() == result.scenario.to_toml()


def replace_text(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text, 1))


@pytest.fixture(scope="module")
def signed_result(tmp_path_factory):
    scenario = dcm.load("paper", {"rounds": 6, **SIGNED, **SMALL_GROUPS})
    return dcm.run(scenario, tmp_path_factory.mktemp("signed") / "run")


@pytest.fixture
def run_copy(signed_result, tmp_path):
    return shutil.copytree(signed_result.path, tmp_path / "copy")


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_opened_result_equals_the_returned_one(name, tmp_path):
    result = run_to_end(SCENARIOS[name], tmp_path / "run")
    assert_reopens_identically(result)
    frame = result.to_dataframe()
    pd.testing.assert_frame_equal(frame, read_table(result.path), check_exact=True, check_dtype=False)
    assert all(f"def {name}(self)" in inspect.getsource(dcm.Result) for name in result.arrays)
    assert result.plot().axes[0].lines


def test_a_fit_with_a_thinned_table_has_its_full_curves(tmp_path, monkeypatch):
    monkeypatch.setattr("dcm.diffusion.metrics.MAX_UNTHINNED_ROUNDS", 10)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=80), "y": rng.normal(size=80), "site": ["-a", "007"] * 40})
    data = {"file": frame, "target": "y", "inputs": ["x"], "node": "site", "passes": 2}
    result = run_to_end({"kind": "diffusion", "signed_rounds": 2, "data": data, **UNSIGNED}, tmp_path / "run")
    assert len(read_table(result.path)) < len(result.error)
    assert_reopens_identically(result)
    with pytest.warns(RuntimeWarning, match="NOT converged"):
        assert dcm.open_run(result.path).predict(frame).tolist() == result.predict(frame).tolist()


def test_a_run_that_a_successor_sealed_opens(tmp_path):
    overrides = {"rounds": 6, "replacements": [{"node": "a1", "round": 1}], **SIGNED, **SMALL_GROUPS}
    assert_reopens_identically(dcm.run(dcm.load("paper", overrides), tmp_path / "run"))


@pytest.mark.parametrize(
    "path", sorted(path.parent for path in FORMAT_1.glob("*/summary.json")), ids=lambda path: path.name
)
def test_every_released_run_opens_without_plugins(path):
    expected = read_table(path)
    actual = dcm.open_run(path).to_dataframe()
    pd.testing.assert_frame_equal(actual, expected, check_exact=True, check_dtype=bool(len(expected)))


def test_a_run_in_progress_has_its_complete_rows(tmp_path):
    opened = []

    def open_at_round_3(done, total):
        if done == 3:
            copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
            with (copy / "rounds.csv").open("a") as file:
                file.write("3,0.03,0.1")
            opened.append(dcm.open_run(copy))

    result = dcm.run(SCENARIOS["linear"], tmp_path / "run", progress=open_at_round_3)
    assert (opened[0].status, opened[0].nodes) == ("unfinished", [])
    assert opened[0].solution.tolist() == result.solution[:3].tolist()
    assert "still in progress" in opened[0]._repr_html_()
    assert opened[0].plot("solution").axes


@pytest.mark.parametrize(
    ("name", "old_text", "new_text"),
    [
        ("rounds.csv", "\n0,0.0,0.1", "\n0,0.0,0.0"),
        ("nodes.csv", "false", "true"),
        ("scenario.toml", "seed = ", "seed = 1"),
        ("summary.json", '"view_changes": 0', '"view_changes": 1'),
        ("summary.json", '"complete"', '"unfinished"'),
        ("summary.json", '"sealed_by": "a1"', '"sealed_by": "a1.2"'),
    ],
)
def test_an_altered_file_is_refused(run_copy, name, old_text, new_text):
    replace_text(run_copy / name, old_text, new_text)
    with pytest.raises(dcm.InputError, match=f"altered: {name}"):
        dcm.open_run(run_copy)


def test_only_a_passed_audit_marks_a_result_as_audited(signed_result, run_copy):
    for result in signed_result, dcm.open_run(run_copy):
        assert not result.is_audited
        assert "Not audited" in result._repr_html_()
    assert "Audit passed" in dcm.open_run(run_copy, audit=True)._repr_html_()
    evidence = run_copy / "evidence" / "rounds.bin"
    evidence.write_bytes(evidence.read_bytes()[:-9])
    with pytest.raises(dcm.InputError, match=r"rounds\.bin"):
        dcm.open_run(run_copy, audit=True)


@pytest.mark.parametrize(
    "table",
    ["", "a,b\n1,2\n", "round,t\n0,x\n", "round,X_9_9\n0,1\n", "round,t\n0,1,2\n", "round,t\n0,0\n2,1\n"],
)
def test_an_invalid_table_of_an_unfinished_run_is_refused(table, tmp_path):
    copy = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    (copy / "rounds.csv").write_text(table)
    with pytest.raises(dcm.InputError, match=r"rounds\.csv, rule format"):
        dcm.open_run(copy)


def test_without_its_plugin_a_run_has_everything_but_its_scenario(dcm_command, tmp_path):
    (tmp_path / "idle.py").write_text("import dcm\n@dcm.activation\ndef idle(error):\n    return 0 * error\n")
    equation, groups = {"P": [[1]], "Q": [1], "initial": [5]}, [{"model": "znn1", "activation": "idle"}]
    scenario = ZNN | {"rounds": 20, "equation": equation, "groups": groups}
    (tmp_path / "idle.toml").write_text(tomli_w.dumps(scenario))
    _, output = dcm_command("run", "idle.toml", "--plugin=idle.py", "--out=run")
    (tmp_path / "run" / "idle.py").write_text("raise SystemExit")
    result = dcm.open_run("run")
    assert len(result.error) == len(result.plot().axes[0].lines[0].get_ydata()) == 20
    assert result.warnings
    assert all(warning in output for warning in result.warnings)
    assert "idle.py" in result._repr_html_()
    with pytest.raises(dcm.InputError, match=r"needs the plug-in 'idle' from 'idle\.py'"):
        _ = result.scenario


def test_results_that_differ_are_unequal_and_a_pickled_one_is_equal(signed_result):
    opened = dcm.open_run(signed_result.path)
    for result in opened, signed_result:
        scenario_text = result.scenario.to_toml()
        copy = pickle.loads(pickle.dumps(result))
        assert (copy, copy.scenario.to_toml()) == (signed_result, scenario_text)
    assert opened != run_unsigned(rounds=6)
    opened.solution[2, 0, 0] += 1e-9
    assert opened != signed_result
