import numpy as np
import pytest

import dcm
from tests.diffusion.file_fixtures import SIGNED, SMALL_TABLE, WIDE_TABLE, load_file_scenario

MARKER = "CONFIDENTIAL"
LONG_TABLE = SMALL_TABLE.assign(tenant=MARKER, site=["Brest", "Rennes", "Vannes"] * 20)
STATIONS = f"""{MARKER} station list
contact;name;lat;lon
{MARKER};Vannes;47,658;-2,760
{MARKER};{MARKER};48°51'18N;2,5
{MARKER};Brest;48,390;4°29'10W
{MARKER};Rennes;48,117;-1,678
"""
EDGES = f"from,cable,to\nBrest,{MARKER},Rennes\n# {MARKER}\nRennes,{MARKER},Vannes\n"


@pytest.mark.parametrize(
    ("text", "data", "topology_key", "topology_text", "expected_columns"),
    [
        (
            LONG_TABLE.to_csv(sep=";", decimal=","),
            {"inputs": ["B", "a"], "node": "site"},
            "coordinates",
            STATIONS,
            [["a", "b", "y", "site"], ["name", "lat", "lon"]],
        ),
        (
            f"{MARKER} export\n{WIDE_TABLE.set_axis([MARKER] * 60).to_csv()}",
            {"layout": "wide"},
            "file",
            EDGES,
            [["Brest", "Rennes", "Vannes", "time"], ["from", "to"]],
        ),
    ],
    ids=["long", "wide"],
)
def test_run_directory_holds_only_what_the_run_reads(
    text, data, topology_key, topology_text, expected_columns, tmp_path
):
    (tmp_path / "graph.csv").write_text(topology_text, "utf-8")
    overrides = SIGNED | {"signed_rounds": 2, f"topology.{topology_key}": tmp_path / "graph.csv"}
    scenario = load_file_scenario(tmp_path, text, overrides, passes=2, **data)
    published = scenario.get_published_files()
    assert [file.columns for file in published.values()] == expected_columns

    dcm.run(scenario, tmp_path / "run")
    paths = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert [path for path in paths if MARKER.encode() in path.read_bytes()] == []
    assert dcm.audit(tmp_path / "run").sound

    stored = dcm.load(tmp_path / "run" / "scenario.toml")
    assert stored.get_published_files() == published
    np.testing.assert_array_equal(stored.graph.coordinates, scenario.graph.coordinates)
    np.testing.assert_equal(stored.experiment.source.training_rows, scenario.experiment.source.training_rows)
