import json
import shutil

import pytest

import dcm
from tests.support.runs import run_signed
from tests.sweeps.fixtures import SMALL_SCENARIO, read_all_files, run_small_sweep

pytestmark = pytest.mark.usefixtures("no_report")


def replace_in_file(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def original_result(tmp_path_factory):
    overrides = {
        "attacks.1.start": 0,
        "attacks.3": {"kind": "impersonate", "nodes": ["w1.4"]},
        "joins": [{"group": 2, "round": 3}],
        "network": {"loss": 0.05, "corrupt": 0.05, "jitter": 0.001, "replay": 0.05},
    }
    output_directory = tmp_path_factory.mktemp("replay") / "run"
    return run_signed("byzantine", output_directory, rounds=15, signature="dsa", **overrides)


@pytest.fixture
def run_directory(original_result, tmp_path):
    return shutil.copytree(original_result.path, tmp_path / "run")


def test_a_run_with_forgeries_joins_and_network_faults_is_reproduced_exactly(run_directory):
    original_files, reproduction = read_all_files(run_directory), dcm.reproduce(run_directory)
    assert (reproduction.differences, reproduction.largest) == ([], 0)
    assert reproduction.compared > 15 * 11
    assert read_all_files(run_directory) == original_files


def test_a_changed_number_is_located_unless_it_is_within_the_tolerance(run_directory, original_result):
    error = float(original_result.error[4])
    replace_in_file(run_directory / "rounds.csv", repr(error), repr(error + 1e-12))
    [difference] = dcm.reproduce(run_directory).differences
    assert difference.startswith("rounds.csv, line 6, error: the directory has")
    assert dcm.reproduce(run_directory, tolerance=1e-9)
    assert not dcm.reproduce(run_directory, tolerance=1e-13)


@pytest.mark.parametrize(
    ("file", "old", "new", "location"),
    [
        ("summary.json", '"rounds": 15', '"rounds": 16', "summary.json, rounds"),
        ("summary.json", '"mae"', '"mea"', "summary.json, mae"),
        ("nodes.csv", "true", "false", "nodes.csv, line 4, attacked"),
        ("scenario.toml", "rounds = 15", "rounds = 16", "rounds.csv, line 17: only the replay"),
    ],
)
def test_other_changes_to_a_run_are_detected(run_directory, file, old, new, location):
    replace_in_file(run_directory / file, old, new)
    assert dcm.reproduce(run_directory).differences[0].startswith(location)


def test_an_interrupted_run_is_compared_up_to_its_last_complete_row(tmp_path):
    def interrupt_run(completed, total):
        if completed == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dcm.run(SMALL_SCENARIO | {"ledger": "none"}, tmp_path / "run", progress=interrupt_run)
    with (tmp_path / "run/rounds.csv").open("a") as file:
        file.write("5,0.1")
    reproduction = dcm.reproduce(tmp_path / "run")
    assert (reproduction.differences, reproduction.compared) == ([], 6 * 7 + 2)
    assert "interrupted" in reproduction.notes[0]


@pytest.mark.parametrize("status", ["unfinished", "stopped"])
def test_a_replay_ends_where_the_run_ended(status, tmp_path):
    def interrupt_run(completed, total):
        if completed == 7:
            raise KeyboardInterrupt

    scenario = dcm.load(SMALL_SCENARIO, {"ledger": "none", "rounds": 100_000})
    with dcm.deploy(scenario, tmp_path / "run") as deployment:
        with pytest.raises(KeyboardInterrupt):
            deployment.run(interrupt_run)
        if status == "stopped":
            with pytest.raises(dcm.Stopped):
                deployment.recorder.finish(1, "a node failed")
    calls = []
    reproduction = dcm.reproduce(tmp_path / "run", progress=lambda *counts: calls.append(counts))
    assert max(calls) <= (7, 7)
    assert reproduction.differences == (
        ["rounds.csv, line 9: only the replay has it"] if status == "stopped" else []
    )


def test_a_failure_of_the_machine_is_not_a_difference(tmp_path, monkeypatch):
    def raise_error(*_, **__):
        raise MemoryError

    sweep_directory = run_small_sweep(tmp_path / "out", 1).path
    monkeypatch.setattr("dcm.sweeps.cell.run_cell_scenario", raise_error)
    monkeypatch.setattr("dcm.sweeps.local_executor.CAN_FORK", True)
    with pytest.raises(dcm.InputError, match="cell 1 could not be replayed: MemoryError"):
        dcm.reproduce(sweep_directory)


def test_control_characters_in_labels_are_escaped_and_reproduced(tmp_path):
    sweep_directory = run_small_sweep(tmp_path / "out", 1, vary={"name": ["a\x1b[2J\n", "\t=b"]}).path
    for name in ("results.csv", "table.tex"):
        assert (sweep_directory / name).read_text().replace("\n", "").isprintable()
    assert len((sweep_directory / "results.csv").read_text().splitlines()) == 3
    assert dcm.reproduce(sweep_directory).differences == []


def test_an_unfinished_status_hides_no_change(run_directory):
    replace_in_file(run_directory / "summary.json", '"complete"', '"unfinished"')
    replace_in_file(run_directory / "summary.json", '"rounds": 15', '"rounds": 16')
    replace_in_file(run_directory / "nodes.csv", "true", "false")
    assert dcm.reproduce(run_directory).different == 2
    (run_directory / "rounds.csv").write_text("")
    with pytest.raises(dcm.InputError, match="no round to compare"):
        dcm.reproduce(run_directory)


def test_a_stopped_run_is_reproduced(tmp_path):
    scenario = dcm.load(SMALL_SCENARIO, {"ledger": "none", "equation.P": [["0.2-t", 0], [0, 1]]})
    with pytest.raises(dcm.Stopped):
        dcm.run(scenario, tmp_path / "run")
    assert dcm.reproduce(tmp_path / "run")


def test_a_sweep_or_one_cell_is_compared_with_the_stored_tables(tmp_path):
    sweep = run_small_sweep(tmp_path / "out", vary={"groups.1.gain": [1, 1e6]})
    assert len(sweep.failed) == 2
    assert dcm.reproduce(sweep.path)
    replace_in_file(sweep.path / "table.tex", "0 of 2", "2")
    expected = "table.tex: it differs from the table of the replayed cells"
    assert dcm.reproduce(sweep.path).differences == [expected]
    replace_in_file(sweep.path / "results.csv", repr(sweep.rows[1]["mae"]), "0.001")
    assert dcm.reproduce(sweep.path, cell=1)
    for cell in (2, None):
        [difference] = dcm.reproduce(sweep.path, cell=cell).differences
        assert difference.startswith("results.csv, cell 2, mae: the directory has '0.001'")
    (sweep.path / "results.csv").write_text("")
    assert dcm.reproduce(sweep.path).different == 5


def test_invalid_directories_and_options_are_input_errors(run_directory, tmp_path):
    def assert_rejected(message, path, **options):
        with pytest.raises(dcm.InputError, match=message):
            dcm.reproduce(path, **options)

    sweep_directory = run_small_sweep(tmp_path / "out").path
    assert_rejected("not a run or sweep", tmp_path)
    assert_rejected("apply only to sweeps", run_directory, cell=1)
    assert_rejected("--tolerance", run_directory, tolerance=float("nan"))
    assert_rejected("the cells 1 to 2", sweep_directory, cell=3)
    external_samples = '[equation]\nsamples = "../../../run/rounds.csv"'
    replace_in_file(sweep_directory / "points/1/scenario.toml", "[equation]", external_samples)
    assert_rejected("leaves the", sweep_directory)
    manifest_file = sweep_directory / "sweep.json"
    manifest = json.loads(manifest_file.read_text())
    manifest_file.write_text(json.dumps(manifest | {"seeds": 10**15}))
    assert_rejected("the limits are", sweep_directory)
    for content in ("[", json.dumps(manifest | {"format": 3})):
        manifest_file.write_text(content)
        assert_rejected("is not a sweep manifest of format 1 or 2", sweep_directory)


def test_an_ambiguous_table_is_not_reproduced(tmp_path):
    results_file = run_small_sweep(tmp_path / "out", 1).path / "results.csv"
    header, row = results_file.read_text().splitlines()
    for lines, message in [
        ([header.replace(",mae,", ",mae,mae,"), row.replace(",ok,,", ",ok,,0.0,")], "duplicate column 'mae'"),
        ([header, row + ",0"], "row 2: it has 13 values for 12 columns"),
    ]:
        results_file.write_text("\n".join([*lines, ""]))
        assert message in dcm.reproduce(results_file.parent).differences[0]


def test_a_point_must_match_its_labels_and_have_no_ledger(tmp_path):
    vary = {"groups.1.gain": [0.5], "equation.noise": [None]}
    sweep_directory = run_small_sweep(tmp_path / "out", 1, vary=vary).path
    scenario_file = sweep_directory / "points/1/scenario.toml"
    assert dcm.reproduce(sweep_directory)
    replace_in_file(scenario_file, "gain = 0.5", "gain = 0.9")
    with pytest.raises(dcm.InputError, match=r"does not have groups\.1\.gain = 0\.5"):
        dcm.reproduce(sweep_directory)
    replace_in_file(scenario_file, 'signature = "none"', 'signature = "ed25519"')
    replace_in_file(scenario_file, 'ledger = "none"', 'ledger = "embedded"')
    with pytest.raises(dcm.InputError, match="keeps no ledger"):
        dcm.reproduce(sweep_directory)
