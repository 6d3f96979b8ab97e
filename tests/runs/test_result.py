import html
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dcm
from tests.support.page_queries import INJECTION_TEXT
from tests.support.runs import UNSIGNED

ROOT = Path(__file__).parents[2]
SCENARIO = {"kind": "znn", "rounds": 10, "equation": {"P": [[2]], "Q": ["sin(t)"]}, **UNSIGNED}


@pytest.fixture(scope="module")
def result():
    return dcm.run(SCENARIO | {"name": INJECTION_TEXT})


def test_mypy_accepts_every_array_and_rejects_a_misspelled_one(result, tmp_path):
    names = [*result.arrays, "honest_msd_db", "estimates", "status", "to_dataframe()", "plot()", "eror"]
    lines = ["import dcm", "def use(result: dcm.Result) -> None:", *(f"    result.{name}" for name in names)]
    (tmp_path / "user.py").write_text("\n".join(lines))
    # Only these files are analysed: the whole package takes a minute.
    options = ["--config-file=", "--follow-imports=skip", "--no-site-packages", "--cache-dir=/dev/null"]
    files = ["dcm/__init__.pyi", "dcm/runs/result.py", tmp_path / "user.py"]
    output = subprocess.run([sys.executable, "-m", "mypy", *options, *files], cwd=ROOT, capture_output=True)
    (error,) = [line for line in output.stdout.decode().splitlines() if "user.py" in line]
    assert '"Result" has no attribute "eror"' in error
    assert (ROOT / "dcm" / "py.typed").exists()


def test_completion_offers_the_arrays_that_the_run_has(result):
    assert {"error", "solution", "plot"} <= set(dir(result))
    assert "msd_db" not in dir(result)
    with pytest.raises(AttributeError, match="its arrays are t, error"):
        _ = result.msd_db


def test_the_dataframe_is_a_copy(result):
    frame = result.to_dataframe()
    frame.loc[0, "error"] = -1
    assert result.error[0] >= 0


def test_the_figures_show_the_arrays_and_the_exact_solution(result):
    assert result.plot().axes[0].lines[0].get_ydata().tolist() == result.error.tolist()
    computed, exact = result.plot("solution").axes[0].lines
    assert computed.get_ydata().tolist() == result.solution.ravel().tolist()
    np.testing.assert_allclose(exact.get_ydata(), np.sin(exact.get_xdata()) / 2)
    with pytest.raises(dcm.InputError, match="weights"):
        result.plot("weigths")


def test_the_html_view_escapes_the_name_and_shows_why_a_run_stopped(result):
    view = result._repr_html_()
    assert "<script" not in view
    assert INJECTION_TEXT in html.unescape(view)
    assert "Warning" not in view
    with pytest.raises(dcm.Stopped) as stopped:
        dcm.run(SCENARIO | {"period": 0.25, "equation": {"P": [["1-t"]], "Q": [1]}})
    view = html.unescape(stopped.value.result._repr_html_())
    assert "<b>stopped</b>" in view
    assert stopped.value.result.summary["reason"] in view
