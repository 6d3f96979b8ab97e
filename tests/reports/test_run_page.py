import numpy as np
import pytest
from matplotlib.colors import to_rgb

import dcm
from dcm.plotting.style import INK, RED
from dcm.reports.run_page import build_run_page, is_run_figure
from tests.support.page_queries import find_figure
from tests.support.runs import run_signed, run_unsigned

SCALAR_SCENARIO = {
    "kind": "znn",
    "equation": {"P": [[2]], "Q": [["t"]]},
    "groups": [{"model": "znn3", "workers": 1}],
}


@pytest.fixture(scope="module")
def page(attacked_run):
    return build_run_page(attacked_run.path)


def get_y_data(page, figure_name, panel=0, line=0):
    return find_figure(page, figure_name).figure.axes[panel].lines[line].get_ydata()


def test_curves_equal_the_run_results(page, attacked_run):
    assert find_figure(page, "error").figure.axes[0].get_yscale() == "log"
    assert (get_y_data(page, "error") == attacked_run.error).all()
    assert (get_y_data(page, "weights", panel=2) == attacked_run.weights[:, 2]).all()
    assert (get_y_data(page, "solution", panel=1) == attacked_run.solution[:, 0, 1]).all()
    assert get_y_data(page, "agreement")[-1] == attacked_run.summary["view_changes"] > 0
    assert get_y_data(page, "agreement", panel=1).sum() == pytest.approx(attacked_run.summary["gas"])


def test_heatmap_shows_each_mark_and_silencing_in_its_round(page):
    axes = find_figure(page, "marks").figure.axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    rows_by_label = dict(zip(labels, axes.images[0].get_array(), strict=True))

    def find_rounds(label, colour):
        return np.flatnonzero((rows_by_label[label] == to_rgb(colour)).all(axis=1)).tolist()

    assert (find_rounds("▲ w2.1", RED), find_rounds("▲ w2.1", INK)) == ([*range(5, 11)], [*range(11, 30)])
    assert find_rounds("w2.4", RED) == find_rounds("w2.4", INK) == []


def test_failed_audit_shows_only_the_rounds_before_the_finding(copied_directory, attacked_run):
    rounds_path = copied_directory / "rounds.csv"
    rounds_path.write_text(rounds_path.read_text().replace(repr(float(attacked_run.error[12])), "1e-09"))
    page = build_run_page(copied_directory)
    assert (page.banner.status, page.tiles, page.build_inspector_data(0)["round_count"]) == ("failed", {}, 12)
    assert "rounds.csv, round 12" in page.banner.paragraphs[0]
    assert (get_y_data(page, "error") == attacked_run.error[:12]).all()
    assert all("FAILED" in captioned_figure.figure.get_suptitle() for captioned_figure in page.figures)
    assert "unverified" in page.tables[0].title


def test_unsigned_run_is_not_reported_as_sound(tmp_path):
    run_unsigned(SCALAR_SCENARIO, tmp_path / "run", rounds=5)
    page = build_run_page(tmp_path / "run")
    assert (page.banner.status, "sound" in str(page.banner)) == ("unaudited", False)
    # X(t) = t/2, and round k yields the solution for sample k + 1.
    assert get_y_data(page, "solution", line=1) == pytest.approx(0.035 * np.arange(1, 6) / 2)


def test_banner_of_a_stopped_run_gives_the_reason(tmp_path):
    with pytest.raises(dcm.Stopped):
        run_signed(SCALAR_SCENARIO, tmp_path / "run", equation__P=[["0.1-t"]], ledger="none")
    banner = build_run_page(tmp_path / "run").banner
    assert banner.status == "incomplete"
    assert banner.warnings[0].startswith("the run stopped: ")
    assert "singular" in banner.warnings[0]
    assert "No ledger was checked" in banner.paragraphs[0]


@pytest.mark.parametrize("round_count", [0, 4])
def test_interrupted_run_is_reported_as_incomplete(tmp_path, round_count):
    def interrupt_run(completed_count, total_count):
        if completed_count == round_count:
            raise KeyboardInterrupt

    with dcm.deploy(dcm.load(SCALAR_SCENARIO, {"signature": "ed25519"}), tmp_path / "run") as deployment:
        if round_count:
            with pytest.raises(KeyboardInterrupt):
                deployment.run(interrupt_run)
    page = build_run_page(tmp_path / "run")
    assert (page.banner.status, page.tiles["rounds"]) == ("incomplete", str(round_count))
    assert len(page.figures) == (6 if round_count else 1)


def test_long_run_preserves_an_error_spike_and_lists_the_omitted_series(tmp_path, monkeypatch):
    attack = {"kind": "bias", "nodes": ["w1.1"], "start": 1501, "stop": 1502, "size": 7}
    result = run_unsigned(
        SCALAR_SCENARIO, tmp_path / "run", rounds=2100, attacks=[attack], aggregation__screen="none"
    )
    page = build_run_page(tmp_path / "run")
    assert len(get_y_data(page, "error")) < 2002
    assert get_y_data(page, "error").max() == result.error[1501] > 13
    assert "Downsampled" in find_figure(page, "error").caption
    assert get_y_data(page, "solution", line=2)[-1] == pytest.approx(2100 * 0.035 / 2)
    assert get_y_data(page, "solution-detail").argmax() == 150
    assert all(is_run_figure(figure.name) for figure in page.figures)

    svg_by_figure = {figure.name: b"" for figure in page.figures}
    full_html = page.render_html(svg_by_figure)
    monkeypatch.setattr("dcm.reports.page.MAX_PAGE_BYTES", len(full_html) - 1000)
    reduced_html = page.render_html(svg_by_figure)
    assert len(reduced_html) <= len(full_html) - 1000
    assert b"Omitted to limit the page size" not in full_html
    assert b"Omitted to limit the page size: the solution." in reduced_html


def test_single_mark_is_visible_among_1000_workers(tmp_path):
    attack = {"kind": "bias", "nodes": ["w1.777"], "start": 1}
    run_unsigned(SCALAR_SCENARIO, tmp_path / "run", rounds=2, groups__1__workers=1000, attacks=[attack])
    page = build_run_page(tmp_path / "run")
    image = find_figure(page, "marks").figure.axes[0].images[0].get_array()
    assert np.argwhere((image == to_rgb(RED)).all(axis=2)).tolist() == [[777 // 8, 1]]
    assert page.appendices[0].rows[0][0] == "w1.777"
    assert "200 of 1,001 rows" in page.appendices[0].note


def test_large_solution_is_sampled_and_many_weights_become_a_heatmap(tmp_path):
    equation = {"P": np.eye(30).tolist(), "Q": np.arange(900.0).reshape(30, 30).tolist()}
    run_unsigned(
        SCALAR_SCENARIO, tmp_path / "run", rounds=2, equation=equation, groups=SCALAR_SCENARIO["groups"] * 9
    )
    page = build_run_page(tmp_path / "run")
    assert "6 of its 900 entries" in find_figure(page, "solution").caption
    computed, exact = (get_y_data(page, "solution", panel=5, line=line) for line in (0, 1))
    assert computed == pytest.approx(exact) == [899, 899]
    assert find_figure(page, "weights").figure.axes[0].images[0].get_array().shape == (9, 2)


@pytest.mark.parametrize("name", ["nonlinear", "constrained"])
def test_solution_figure_of_a_nonlinear_form_plots_its_variables_by_name(name, tmp_path):
    result = run_unsigned(name, tmp_path / "run", rounds=12, equation__truth=None)
    figure = find_figure(build_run_page(result.path), "solution").figure
    assert [axes.get_ylabel() for axes in figure.axes] == result.scenario.equation.variables
    for index, axes in enumerate(figure.axes):
        computed, exact = (line.get_ydata() for line in axes.lines)
        assert computed == pytest.approx(result.solution[:, index, 0])
        assert exact[-1] == pytest.approx(computed[-1], abs=1e-2)
