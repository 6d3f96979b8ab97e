import json
import shlex

import pytest

import dcm
from dcm.reports.run_page import build_run_page
from dcm.reports.shell_commands import format_plugin_options
from dcm.znn.scenario import ZnnScenario
from tests.reports.tampering import scale_error
from tests.reports.test_run_page import SCALAR_SCENARIO
from tests.support.runs import run_signed, run_unsigned

PLUGIN_SOURCE = """
@dcm.activation("halved")
def halve(error):
    return error / 2
"""


@pytest.fixture
def result_warning(monkeypatch):
    monkeypatch.setattr(
        ZnnScenario, "get_result_warnings", lambda _, summary: [f"{summary['rounds']} rounds"]
    )


@pytest.mark.usefixtures("result_warning")
@pytest.mark.parametrize("signature", ["none", "ed25519"])
def test_warnings_are_shown_only_if_the_summary_passed_the_audit(tmp_path, signature):
    directory = run_unsigned(SCALAR_SCENARIO, tmp_path / "run", rounds=3, signature=signature).path
    assert build_run_page(directory).banner.warnings == ["3 rounds"]
    scale_error(directory, 1, 2)
    banner = build_run_page(directory).banner
    assert (banner.status, list(banner.warnings)) == ("failed", [])


def test_result_that_is_no_better_than_zero_has_a_warning(tmp_path):
    # Q changes sign between consecutive samples, so the previous solution is worse than X = 0.
    equation = {"P": [[1]], "Q": [["cos(pi*t)"]]}
    groups = [{"model": "znn1", "workers": 1}]
    run_unsigned(SCALAR_SCENARIO, tmp_path / "run", rounds=40, period=1, equation=equation, groups=groups)
    banner = build_run_page(tmp_path / "run").banner
    assert "X = 0" in banner.warnings[0]
    assert banner.format_title().endswith("The result has a warning")


def test_stopped_unsigned_run_has_a_warning(tmp_path):
    with pytest.raises(dcm.Stopped):
        run_unsigned(SCALAR_SCENARIO, tmp_path / "run", equation__P=[["0.1-t"]])
    assert "singular" in build_run_page(tmp_path / "run").banner.warnings[0]


def test_command_includes_the_plugins_that_the_scenario_uses(tmp_path, plugin):
    plugin(PLUGIN_SOURCE)
    result = run_signed(
        SCALAR_SCENARIO, tmp_path / "run", rounds=2, groups__1__activation="halved", ledger="none"
    )
    page = build_run_page(result.path)
    assert page.banner.command == f"dcm audit DIR --expect-head {result.summary['head']} --plugin mine.py"
    assert page.build_inspector_data(0)["command_options"] == " --plugin mine.py"

    summary_path = result.path / "summary.json"
    plugins = {"halved": "my rules; $x.py", "unused": "other.py"}
    summary_path.write_text(json.dumps(json.loads(summary_path.read_text()) | {"plugins": plugins}))
    assert build_run_page(result.path).banner.command == "dcm audit DIR --plugin 'my rules; $x.py'"


@pytest.mark.parametrize("file_name", ["a b.py", "it's.py", "$(x) `y` && z", "a\nb", "--rpc"])
def test_plugin_file_name_is_one_shell_word(file_name):
    assert shlex.split(format_plugin_options([file_name, f"../{file_name}"])) == ["--plugin", file_name]


def test_many_silencings_are_summarised(tmp_path):
    attacks = [
        {"kind": "bias", "nodes": [f"w1.{4 * start + offset}" for offset in range(1, 5)], "start": start}
        for start in range(18)
    ]
    result = run_unsigned(
        SCALAR_SCENARIO, tmp_path / "run", rounds=30, groups__1__workers=73, attacks=attacks
    )
    silencing_rounds = sorted({node["silenced"] for node in result.nodes} - {None})
    notes = build_run_page(result.path).banner.node_notes
    listed_count = sum(note.count("w1.") for note in notes)
    assert notes[0].startswith(f"Silenced in round {silencing_rounds[0]}: w1.1, w1.2, w1.3, w1.4")
    assert (len(notes), notes[-1].endswith(f"and {72 - listed_count} more (see the table of nodes).")) == (
        7,
        True,
    )
