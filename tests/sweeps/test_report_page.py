import shutil

import pytest

import dcm
from dcm.sweeps.report_page import build_sweep_page
from tests.support.page_queries import find_figure, read_svg_texts

LABELS = ["=1+1", "_<script>$x^$"]
NOISY_SCENARIO = {
    "kind": "znn",
    "rounds": 5,
    "equation": {"P": [[2]], "Q": [["t"]], "noise": 0.1},
    "groups": [{"model": "znn1", "workers": 1}],
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    vary = {"name": LABELS, "equation.noise": [0.1, 0.001, 0.01]}
    return dcm.sweep(NOISY_SCENARIO, tmp_path_factory.mktemp("sweep") / "out", seeds=3, vary=vary, jobs=1)


@pytest.fixture
def results_file(sweep, tmp_path):
    return shutil.copytree(sweep.path, tmp_path / "copy") / "results.csv"


def test_labels_are_escaped(sweep):
    html = (sweep.path / "report.html").read_text()
    assert ">=1+1<" in html
    assert ">_&lt;script&gt;$x^$<" in html
    assert set(LABELS) <= set(read_svg_texts(sweep.path / "figures/sweep-mae.svg"))


def test_the_curves_and_the_table_show_the_means(sweep):
    page, means = build_sweep_page(sweep.path), [point.figures["mae"] for point in sweep.means]
    axes = find_figure(page, "sweep-mae").figure.axes[0]
    assert axes.lines[-1].get_xydata().tolist() == [
        [0.001, means[4].mean],
        [0.01, means[5].mean],
        [0.1, means[3].mean],
    ]
    table = page.tables[0]
    assert table.rows[0][table.header.index("mae")] == f"{means[0].mean:.4g} ± {means[0].half_width:.2g}"
    assert page.banner.status == "unaudited"


def test_failed_cells_are_listed_and_excluded_from_the_means(tmp_path):
    vary = {"equation.P": [[[2]], [["0.1-t"]]]}
    page = build_sweep_page(dcm.sweep(NOISY_SCENARIO, tmp_path / "out", seeds=2, vary=vary, jobs=1).path)
    assert page.tiles["failed"] == "2"
    assert [row[1] for row in page.tables[0].rows] == ["2", "0"]
    assert "singular" in page.tables[1].rows[0][-1]
    assert "1 of 2 settings gave no value" in page.figures[0].caption


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(",mae,", ",mean,", "no column 'mae'"), (",ok,,", ",ok,,x", "cell 1: mae is"), (",ok,", ",", "row 2")],
)
def test_a_malformed_table_is_an_input_error(results_file, old, new, message):
    results_file.write_text(results_file.read_text().replace(old, new, 1))
    with pytest.raises(dcm.InputError, match=message):
        dcm.report(results_file.parent)


def test_a_missing_or_symlinked_table_is_rejected(results_file, sweep):
    results_file.unlink()
    with pytest.raises(dcm.InputError, match="finish the sweep"):
        dcm.report(results_file.parent)
    results_file.symlink_to(sweep.path / "results.csv")
    with pytest.raises(dcm.InputError, match="is a link"):
        dcm.report(results_file.parent)
