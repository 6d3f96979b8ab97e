import shutil
from pathlib import Path

import pytest

import dcm
from tests.sweeps.fixtures import read_all_files

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "runs/formats/1"


@pytest.mark.parametrize(("status", "advice"), [("unfinished", "dcm 0.1.0"), ("complete", "dcm reproduce")])
def test_a_format_1_sweep_is_not_resumed(status, advice, tmp_path):
    sweep_directory = shutil.copytree(FORMAT_1_DIRECTORY / "sweep", tmp_path / "sweep")
    manifest_file = sweep_directory / "sweep.json"
    manifest_file.write_text(manifest_file.read_text().replace('"complete"', f'"{status}"'))
    original_files = read_all_files(sweep_directory)
    message = f"has format 1 and cannot be resumed: .*{advice}"
    with pytest.raises(dcm.InputError, match=message):
        dcm.sweep(sweep_directory / "points/1/scenario.toml", sweep_directory, seeds=2)
    if status == "unfinished":
        with pytest.raises(dcm.InputError, match=message):
            dcm.reproduce(sweep_directory)
    assert read_all_files(sweep_directory) == original_files


@pytest.mark.parametrize("name", ["znn", "diffusion", "fit", "unfinished", "sweep", "station-labels"])
def test_a_format_1_directory_is_reproduced(name):
    reproduction = dcm.reproduce(FORMAT_1_DIRECTORY / name, tolerance=1e-6)
    assert reproduction.compared > 0
    assert reproduction.differences == []


def test_a_format_1_sweep_keeps_its_control_characters_and_stopping_rules():
    """Today, one of its cells has a warning and the other fails."""
    sweep_directory = FORMAT_1_DIRECTORY / "sweep-labels"
    assert (sweep_directory / "results.csv").read_bytes().count(b'\x1b[2J\nb",') == 2
    assert dcm.reproduce(sweep_directory, tolerance=1e-6, jobs=1).differences == []
