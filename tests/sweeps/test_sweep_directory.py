import pytest

import dcm
from tests.sweeps.fixtures import FAULTY_PLUGIN, read_all_files, run_small_sweep, write_samples

pytestmark = pytest.mark.usefixtures("no_report")


def test_data_files_with_the_same_name_are_stored_separately(tmp_path):
    write_samples(tmp_path / "a/log.csv", 1)
    write_samples(tmp_path / "b/log.csv", 2)
    (tmp_path / "mine.toml").write_text('kind = "znn"')
    vary = {"equation.samples": ["a/log.csv", "b/log.csv"], "groups.1.gain": [1, 0.5]}
    rows = dcm.sweep(tmp_path / "mine.toml", tmp_path / "out", seeds=1, vary=vary).rows
    assert rows[2]["mae"] > 1.5 * rows[0]["mae"]
    (tmp_path / "a/log.csv").unlink()
    assert dcm.reproduce((tmp_path / "out").rename(tmp_path / "moved"))


def test_the_directory_of_another_sweep_is_rejected_and_unchanged(tmp_path, plugin):
    plugin(FAULTY_PLUGIN)
    write_samples(tmp_path / "log.csv", 1)
    overrides = {
        "equation": {"samples": str(tmp_path / "log.csv")},
        "rounds": 5,
        "groups.1.activation": "faulty",
    }
    sweep_directory, options = (
        tmp_path / "out",
        {"vary": {"groups.1.gain": [0.5, 1.0]}, "overrides": overrides},
    )
    run_small_sweep(sweep_directory, **options)
    original_files = read_all_files(sweep_directory)

    def assert_rejected(message, path=sweep_directory, **changed_options):
        with pytest.raises(dcm.InputError, match=message):
            run_small_sweep(path, **options | changed_options)

    assert_rejected("2 seeds starting at 0", seeds=3)
    assert_rejected("the axes groups.1.gain", vary={})
    assert_rejected("other values", vary={"groups.1.gain": [1.0, 0.5]})
    assert_rejected("another scenario", overrides=overrides | {"rounds": 6})
    assert_rejected("holds no sweep", sweep_directory / "points")
    assert_rejected("holds no sweep", sweep_directory / "table.tex")
    plugin(FAULTY_PLUGIN.replace("return error", "return error / 2"))
    assert_rejected("other plug-in code")
    write_samples(tmp_path / "log.csv", 2)
    assert_rejected("other data")
    assert read_all_files(sweep_directory) == original_files
