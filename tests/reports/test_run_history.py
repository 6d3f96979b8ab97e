"""The page of a failed audit contains nothing from the finding's round on."""

import shutil

import numpy as np
import pytest

import dcm
from dcm.reports.run_page import build_run_page
from tests.reports.tampering import FORMAT_1_DIRECTORY, scale_error
from tests.support.page_queries import find_figure
from tests.support.runs import run_signed


@pytest.fixture(scope="module")
def diffusion_run(tmp_path_factory):
    scenario = {
        "kind": "diffusion",
        "topology": {
            "edges": [[source, target] for source in "pqrs" for target in "pqrs" if source < target]
        },
        "estimator": {"adapt": "lms", "combine": "wsvdd"},
        "attacks": [{"kind": "link", "nodes": ["p"], "size": 5, "start": 4}],
    }
    return run_signed(
        scenario, tmp_path_factory.mktemp("failed") / "run", rounds=20, signed_rounds=10, trials=1
    )


def read_node_table(page):
    table = page.appendices[0]
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


# A factor within the audit's tolerance is found last, through the seal.
@pytest.mark.parametrize(("finding_round", "factor"), [(1, 2), (7, 2), (7, 1 + 1e-14), (15, 2)])
def test_diffusion_page_ends_at_the_finding(diffusion_run, tmp_path, finding_round, factor):
    directory = shutil.copytree(diffusion_run.path, tmp_path / "run")
    scale_error(directory, finding_round, factor)
    page, certified_count = build_run_page(directory), min(finding_round, 10)
    assert f"in round {finding_round}: {finding_round} round" in page.banner.paragraphs[1]
    assert all(f"finding in round {finding_round}" in figure.figure.get_suptitle() for figure in page.figures)
    curve = find_figure(page, "learning").figure.axes[0].lines[1].get_ydata()
    assert np.array_equal(curve, diffusion_run.honest_msd_db[:finding_round])
    assert find_figure(page, "marks").figure.axes[0].images[0].get_array().shape[1] == certified_count
    view_axes, gas_axes = find_figure(page, "agreement").figure.axes
    assert len(view_axes.lines[0].get_xdata()) == len(gas_axes.lines[0].get_xdata()) == certified_count
    inspector_data = page.build_inspector_data(0)
    assert (inspector_data["round_count"], inspector_data["certified_round_count"]) == (
        finding_round,
        certified_count,
    )

    records = [dict(dcm.show(diffusion_run.path, round=number)[0].rows) for number in range(certified_count)]
    attacker_row = read_node_table(page)["p"]
    assert attacker_row["marks"] == str(sum("p" in record["marked"].split(", ") for record in records))
    assert "w_1" not in attacker_row
    if finding_round > 4:
        assert find_figure(page, "rejections").figure.axes[0].images[0].get_array().max() <= 1


def test_finding_in_round_0_leaves_only_the_topology(diffusion_run, tmp_path):
    directory = shutil.copytree(diffusion_run.path, tmp_path / "run")
    scale_error(directory, 0, 2)
    page = build_run_page(directory)
    assert ([figure.name for figure in page.figures], page.build_inspector_data) == (["topology"], None)
    assert "No round passed" in page.banner.paragraphs[1]


def test_final_coefficients_are_not_plotted_after_a_finding(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "fit", tmp_path / "run")
    scale_error(directory, 2, 2)
    assert "fit" not in [figure.name for figure in build_run_page(directory).figures]


def test_silencing_in_the_round_of_the_finding_is_not_shown(copied_directory):
    scale_error(copied_directory, 10, 2)
    page = build_run_page(copied_directory)
    assert [read_node_table(page)["w1.1"][column] for column in ("marks", "silenced")] == ["5", ""]
    assert page.banner.node_notes[0] == "No worker was silenced in 10 rounds."
    assert page.banner.node_notes[1].startswith("Marked but not silenced: w1.1 (5 marks), ")


def test_worker_admitted_in_the_round_of_the_finding_is_not_shown(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "joins", tmp_path / "run")
    admission_rounds = {
        name: row["admitted"] for name, row in read_node_table(build_run_page(directory)).items()
    }
    scale_error(directory, min(int(text) for text in admission_rounds.values() if text), 2)
    founder_names = {name for name, text in admission_rounds.items() if not text}
    assert set(read_node_table(build_run_page(directory))) == founder_names
