import shutil
from pathlib import Path

import pytest

import dcm
from dcm.reports.comparison_page import build_comparison_page
from dcm.reports.run_labels import choose_labels, find_differing_settings
from tests.support.page_queries import INJECTION_TEXT, read_svg_texts
from tests.support.runs import UNSIGNED

SCENARIO = {
    "kind": "znn",
    "rounds": 8,
    "signature": "ed25519",
    "ledger": "none",
    "equation": {"P": [[2]], "Q": ["cos(t)"]},
    "groups": [{"model": "znn1", "workers": 1, "gain": 0.5}] * 2,
}
LOW_GAIN = {"groups.1.gain": 0.25, "groups.2.gain": 0.25}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    return [dcm.run(SCENARIO, directory / "high"), dcm.run(dcm.load(SCENARIO, LOW_GAIN), directory / "low")]


def test_the_page_has_the_differing_settings_the_summaries_and_the_audited_errors(results):
    page = build_comparison_page([result.path for result in results], None, None, None, None)
    assert page.banner.status == "sound"
    assert page.leading_tables[0][1:3] == (["key", "high", "low"], [["groups.*.gain", "0.5", "0.25"]])
    assert ["mae", *(f"{result.summary['mae']:.5g}" for result in results)] in page.tables[0].rows
    for figure in page.figures[0].figure, dcm.plot_comparison([results[0], results[1].path]):
        curves = [line.get_ydata().tolist() for line in figure.axes[0].lines]
        assert curves == [result.error.tolist() for result in results]


def test_one_altered_run_fails_the_command_and_shows_no_number(results, dcm_command, tmp_path):
    altered = shutil.copytree(results[1].path, tmp_path / "altered")
    (altered / "rounds.csv").write_bytes((results[0].path / "rounds.csv").read_bytes())
    exit_code, output = dcm_command("report", altered, results[0].path)
    assert exit_code == 1
    assert "altered: Audit failed" in output
    assert "high: Audit passed" in output
    page = Path("comparison/report.html").read_text()
    assert 'class="failed"' in page
    assert [f"{result.summary['mae']:.5g}" in page for result in results] == [True, False]
    assert "altered" not in read_svg_texts("comparison/figures/comparison.svg")


def test_a_result_without_a_directory_is_never_shown_as_audited(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("comparison").mkdir()
    page_path = dcm.report({INJECTION_TEXT: dcm.run(SCENARIO), "_stored": results[0]})
    assert page_path == Path("comparison-2/report.html")
    page = page_path.read_text()
    assert "Not audited: 1 of 2 runs" in page
    assert "_stored: Audit passed" in page
    assert "<script>document" not in page
    assert "_stored" in read_svg_texts("comparison-2/figures/comparison.svg")


def test_a_result_whose_directory_holds_another_run_is_reported_from_memory(results, tmp_path):
    result = dcm.run(SCENARIO | {"name": "first"}, tmp_path / "run")
    shutil.rmtree(result.path)
    shutil.copytree(results[1].path, result.path)
    page = dcm.report(result, tmp_path / "new" / "report").read_text()
    assert "<h1>first</h1>" in page
    assert "Not audited: the run has no directory" in page
    assert 'id="solution"' in page


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "1 to 20 runs"),
        ([3], "not a int"),
        (None, "a list"),
        ({1: "a", "1": "b"}, "must differ"),
        ({"x" * 70 + "a": "a", "x" * 70 + "b": "b"}, "must differ"),
    ],
)
def test_invalid_runs_are_refused(runs, message):
    for function in dcm.report, dcm.plot_comparison:
        with pytest.raises(dcm.InputError, match=message):
            function(runs)


def test_a_comparison_does_not_replace_the_report_of_a_run(results):
    with pytest.raises(dcm.InputError, match="would be replaced"):
        dcm.report(results, results[0].path)


def test_labels_fall_back_to_settings_and_then_to_numbers():
    first, second = dcm.load(SCENARIO), dcm.load(SCENARIO, LOW_GAIN | UNSIGNED)
    assert choose_labels([(None, first), (None, dcm.load(SCENARIO, LOW_GAIN))]) == [
        "gain = 0.5",
        "gain = 0.25",
    ]
    assert choose_labels([(Path("a/run"), first), (Path("b/run"), first)]) == ["a/run", "b/run"]
    assert choose_labels([(None, second)] * 2) == ["1: scenario", "2: scenario"]


def test_data_files_of_one_name_differ_by_their_content():
    equations = ({"P": [[2]], "Q": lambda t, size=size: [size * t]} for size in (1, 2))
    scenarios = [dcm.load(SCENARIO | {"equation": equation}) for equation in equations]
    (key,) = find_differing_settings(scenarios)
    assert key.startswith("SHA-256 of ")


def test_unchecked_sums_of_sites_are_never_shown_as_a_plain_pass(results, tmp_path):
    path = dcm.run(dcm.load("federated", {"signature": "ed25519", "ledger": "none"}), tmp_path / "fit").path
    page = build_comparison_page([results[0].path, path], None, None, None, None)
    assert page.banner.status == "unchecked"
    assert [axes.get_ylabel() for axes in page.figures[0].figure.axes] == ["error", "Newton decrement"]
    assert "unchecked" in dcm.open_run(path, audit=True)._repr_html_()
