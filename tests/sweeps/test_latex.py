import csv
import math
import shutil
import subprocess

import pytest

import dcm
from dcm.sweeps.latex import escape_latex, format_interval
from dcm.sweeps.statistics import ConfidenceInterval
from tests.sweeps.fixtures import SMALL_SCENARIO

SPECIAL_NAMES = ["<script>", "=1+1", r"\input{nothing} $&#_^~%", '[1] "a",\n\nb', "*--"]


@pytest.mark.parametrize(
    ("mean", "half_width", "expected"),
    [
        (4.8887e-3, 2e-4, r"$(4.89 \pm 0.20) \times 10^{-3}$"),
        (4.8887e-3, 2e-6, r"$(4.889 \pm 0.002) \times 10^{-3}$"),
        (9.999e-4, math.nan, r"$1.00 \times 10^{-3}$"),
        (-31.27, 0.42, r"$-31.3 \pm 0.4$"),
        (857, 0, r"$857 \pm 0$"),
        (0, 0, r"$0.00 \pm 0.00$"),
        (math.nan, math.nan, "--"),
    ],
)
def test_interval_formatting(mean, half_width, expected):
    assert format_interval(ConfidenceInterval(mean, half_width, 5)) == expected


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    scenario = SMALL_SCENARIO | {
        "name": "<script>\n\\stop",
        "variants": [{"name": name} for name in SPECIAL_NAMES],
    }
    return dcm.sweep(scenario, tmp_path_factory.mktemp("latex") / "out", seeds=2).path


def test_special_characters_in_names_are_escaped(sweep_directory):
    with (sweep_directory / "results.csv").open(newline="") as file:
        assert [row["variant"] for row in csv.DictReader(file)][::2] == [
            SPECIAL_NAMES[0],
            "'=1+1",
            *(name.replace("\n", r"\n") for name in SPECIAL_NAMES[2:]),
        ]
    assert (
        escape_latex(SPECIAL_NAMES[2])
        == r"\textbackslash{}input\{nothing\} \$\&\#\_\textasciicircum{}\textasciitilde{}\%"
    )
    assert len((sweep_directory / "table.tex").read_text().splitlines()) == 7 + len(SPECIAL_NAMES)
    assert "&lt;script&gt;" in (sweep_directory / "report.html").read_text()
    assert dcm.reproduce(sweep_directory)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_compiles(sweep_directory, tmp_path):
    shutil.copy(sweep_directory / "table.tex", tmp_path)
    document = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    subprocess.run(
        ["pdflatex", "-halt-on-error", document], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )
    assert list(tmp_path.glob("*.pdf"))
