"""The scenario's keys, and how a site reads and checks its file."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from campaign import run_seed

import dcm
from dcm.federated.scenario import FederatedScenario
from dcm.federated.settings import SiteDataSettings, SyntheticSettings
from tests.federated.fixtures import create_scenario, generate_sites, run_sites, transform_sites, write_sites
from tests.support.runs import run_unsigned

FRAMES = generate_sites()
MANUAL = Path(__file__).parents[2] / "docs" / "federated.md"


def test_the_builtin_recovers_its_coefficients():
    result = run_unsigned("federated")
    intervals = result.summary["confidence_intervals"].values()
    for (lower, upper), expected in zip(intervals, result.scenario.synthetic.coefficients, strict=True):
        assert abs((lower + upper) / 2 - expected) < upper - lower


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sites": ["a", "b"]}, "name at least 3"),
        ({"sites": ["b", "c", "a1"]}, "form of an aggregator's name"),
        ({"sites": ["b", "c", "C"]}, "c is named twice"),
        ({"sites": ["b", "c", "../d"]}, "must consist of letters"),
        ({"data.file": "rows.csv"}, "a scenario is public"),
        ({"data.inputs": ["x", "Y"]}, "occurs twice"),
        ({"data.levels": {"w": ["a", "b"]}}, "unknown input 'w'"),
        ({"data.levels": {"z": ["01", 1]}}, "two levels of z are equal"),
        ({"data.encoding": {"west": "cp1252"}}, "unknown node 'west'"),
        ({"synthetic": {"coefficients": [1]}}, "one for each of const, x, z"),
        ({"attacks": [{"kind": "censor", "nodes": ["north"]}]}, "unknown site attack 'censor'"),
    ],
)
def test_an_invalid_key_is_named(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(create_scenario(), overrides)


def test_files_may_differ_in_column_order_separator_and_encoding(tmp_path):
    files = write_sites(FRAMES, tmp_path)
    south = FRAMES["south"].assign(note="café")[["y", "note", "z", "x"]].rename(columns=str.upper)
    south.to_csv(files["south"], index=False, sep=";", decimal=",", encoding="cp1252")
    files["east"] = pd.concat([FRAMES["east"], pd.DataFrame({"x": [1.0]})])  # an incomplete row
    summary = run_sites(files, encoding={"south": "cp1252"}).summary
    assert summary["coefficients"] == run_sites(FRAMES).summary["coefficients"]
    assert summary["rows"]["skipped"] == 1


def test_a_file_with_limits_in_its_cells_needs_no_column_of_limits():
    frames = transform_sites(FRAMES, y=lambda frame: frame.y.clip(lower=0.5), lod=0.5)
    expected = run_sites(frames, lower="lod").summary["coefficients"]
    east = frames["east"].drop(columns="lod")
    with pytest.raises(dcm.InputError, match="unknown column 'lod'"):
        run_sites(frames | {"east": east}, lower="lod")
    east["y"] = east.y.astype(str).replace("0.5", "<0.5")
    assert run_sites(frames | {"east": east}, lower="lod").summary["coefficients"] == expected


def test_the_suggested_min_rows_suffices_for_the_site():
    rows = FRAMES["east"][:12].assign(y=[0] * 4 + [*range(1, 9)])
    with pytest.raises(dcm.InputError, match="--min-rows 4 "):
        run_sites(FRAMES | {"east": rows}, min_rows=None)


@pytest.mark.parametrize(("unit", "findings"), [("[kg]", None), ("lb", [{"code": "units", "column": "x"}])])
def test_different_units_below_the_headers_spoil_the_verdict(tmp_path, unit, findings):
    files = write_sites(FRAMES, tmp_path)
    for site, site_unit in {"north": "kg", "east": unit}.items():
        files[site].write_text(files[site].read_text().replace("\n", f"\n{site_unit},m,h\n", 1))
    assert run_sites(files).summary.get("findings") == findings


def test_numeric_levels_match_in_any_format():
    texts = transform_sites(FRAMES, z=lambda frame: (frame.z > 0).map({False: "low", True: "high"}))
    codes = transform_sites(FRAMES, z=lambda frame: 1.0 + (frame.z > 0))
    codes["east"]["z"] = codes["east"].z.astype(int).astype("category")
    expected = run_sites(texts, levels={"z": ["low", "high"]})
    result = run_sites(codes, levels={"z": [1, 2]})
    assert result.summary["coefficients"]["z=2"] == expected.summary["coefficients"]["z=high"]
    for site in FRAMES:
        assert (result.predict(codes[site]) == expected.predict(texts[site])).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FRAMES["east"].assign(z="peat"), "line 2, column z: 'peat' is not a number.*data.levels"),
        (FRAMES["east"][:20], "rows, \\d+, is below the minimum of 15"),
        (FRAMES["east"].assign(z=lambda frame: 1 * (frame.index == 4)), "line 6: .*leverage 1, .* of z"),
        (FRAMES["east"].assign(x=lambda frame: frame.x * 1e29), "the squares of x sum to more"),
        (FRAMES["east"].assign(censored=1), "appears to mark a censored reading"),
        (FRAMES["east"].assign(z=None), "no row is complete"),
        ([1, 2], "expected the path of a file or a pandas DataFrame"),
    ],
)
def test_a_site_refuses_its_file_before_anything_is_written(tmp_path, rows, message):
    with pytest.raises(dcm.InputError, match=f"site east: .*{message}"):
        run_sites(FRAMES | {"east": rows}, out=tmp_path / "run", min_rows=None)
    assert list(tmp_path.iterdir()) == []


def test_an_undeclared_level_is_an_error():
    frames = transform_sites(FRAMES, z=["clay", "sand", "None", "NA"] * 20)
    with pytest.raises(
        dcm.InputError, match=r"line 4, column z: 'None' is not one of the column's data.levels"
    ):
        run_sites(frames, levels={"z": ["clay", "sand"]})


def test_one_file_cannot_serve_two_sites():
    with pytest.raises(dcm.InputError, match="north and east have the same rows"):
        run_sites(FRAMES | {"east": FRAMES["north"][["y", "z", "x"]]})


@pytest.mark.parametrize("name", ["paper", "federated"])
def test_a_scenario_without_private_sites_takes_no_files(name):
    with pytest.raises(dcm.InputError, match="has no sites with private files"):
        dcm.run(name, data=FRAMES)


def test_the_manual_names_every_key():
    page = MANUAL.read_text("utf-8")
    keys = [*FederatedScenario.model_fields.keys() - dcm.Scenario.model_fields.keys() - {"data"}]
    keys += [f"data.{key}" for key in SiteDataSettings.model_fields]
    keys += [f"synthetic.{key}" for key in SyntheticSettings.model_fields]
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", page)] == []


@pytest.mark.parametrize("seed", range(5))
def test_no_campaign_seed_violates_an_invariant(seed):
    outcome = run_seed(seed, family="federated", is_fast=True)
    assert not isinstance(outcome, str), outcome


def test_the_example_of_the_manual_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL))
    Path("mroz.toml").write_text(f'signature = "ed25519"\nledger = "none"\n{blocks["toml"]}')
    exec(shlex.split(blocks["sh"].splitlines()[0])[-1], {})
    exec(blocks["python"], {})
    assert capsys.readouterr().out.endswith("\n[]\n")
