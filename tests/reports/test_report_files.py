import subprocess
import sys

import pytest

import dcm
from tests.support.page_queries import read_svg_texts

FIGURE_NAMES = ("agreement", "error", "group-errors", "marks", "solution", "topology", "weights")


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_each_figure_is_written_as_svg_and_pdf(attacked_run):
    figures_path = attacked_run.path / "figures"
    expected = [f"{name}.{suffix}" for name in FIGURE_NAMES for suffix in ("pdf", "svg")]
    assert sorted(path.name for path in figures_path.iterdir()) == expected
    assert "▲ w1.1" in read_svg_texts(figures_path / "marks.svg")
    pdf = (figures_path / "error.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf


def test_report_does_not_affect_the_audit(attacked_run):
    assert dcm.audit(attacked_run.path, expect_head=attacked_run.summary["head"]).complete


def test_command_is_reproducible_and_does_not_write_through_links(attacked_run, copied_directory, tmp_path):
    (link_target := tmp_path / "target").write_text("user data")
    for name in ("report.html", ".report.html.tmp", "figures/error.svg", "figures/.marks.pdf.tmp"):
        (copied_directory / name).unlink(missing_ok=True)
        (copied_directory / name).symlink_to(link_target)
    (copied_directory / "figures/weights.pdf").unlink()
    (copied_directory / "figures/weights.pdf").hardlink_to(link_target)
    command = [sys.executable, "-X", "importtime", "-m", "dcm", "report", copied_directory]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode, "sound and complete" in process.stdout) == (0, True)
    assert "matplotlib" in process.stderr
    assert "numba" not in process.stderr
    assert link_target.read_text() == "user data"
    assert read_all_files(copied_directory) == read_all_files(attacked_run.path)


def test_symlinked_figures_directory_is_rejected(copied_directory, tmp_path):
    link_target = (copied_directory / "figures").rename(tmp_path / "target")
    (copied_directory / "figures").symlink_to(link_target)
    (link_target / "error.svg").write_text("user data")
    with pytest.raises(dcm.InputError, match="figures is a link"):
        dcm.report(copied_directory)
    assert (link_target / "error.svg").read_text() == "user data"


def test_corrupted_directory_exits_with_1_and_removes_stale_figures(copied_directory):
    (copied_directory / "scenario.toml").write_text('kind = "znn"')
    (copied_directory / "figures/custom.svg").write_text("user data")
    (copied_directory / "figures/fit.svg").write_text("a figure of another scenario kind")
    (copied_directory / "sweep.json").write_text("{}")
    command = [sys.executable, "-m", "dcm", "report", copied_directory]
    process = subprocess.run(command, capture_output=True, check=False)
    html = (copied_directory / "report.html").read_text()
    assert (process.returncode, "Audit failed" in html, "Audit passed" in html) == (1, True, False)
    assert "scenario.toml, rule scenario" in html
    assert [path.name for path in (copied_directory / "figures").iterdir()] == ["custom.svg"]


def test_directory_without_a_run_or_sweep_raises_input_error(tmp_path):
    with pytest.raises(dcm.InputError, match="neither a run nor a sweep"):
        dcm.report(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("scenario_name", ["paper", "resilient-diffusion"])
def test_running_a_scenario_does_not_import_matplotlib(scenario_name, tmp_path):
    overrides = ["--set=rounds=2", "--set=signature=none", "--set=ledger=none"]
    command = [sys.executable, "-X", "importtime", "-m", "dcm", "run", scenario_name, *overrides]
    process = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "numpy" in process.stderr
    assert "matplotlib" not in process.stderr
