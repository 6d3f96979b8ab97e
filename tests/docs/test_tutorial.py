"""Runs docs/tutorial.md as a reader would: a block with `file=` is added to that file, any other is run."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_works_and_says_what_happens(dcm_command, tmp_path, capsys):
    printed = []
    for language, file, code in re.findall(
        r"^```(\w*)(?: file=(\S+))?\n(.*?)^```", PAGE.read_text(), re.M | re.S
    ):
        if file:
            with (tmp_path / file).open("a") as stream:
                stream.write(code + "\n")
        elif language == "python":
            exec(code, {})
            printed.append(capsys.readouterr().out.strip())
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                status, output = dcm_command(*arguments)
                assert (language, program, status) == ("sh", "dcm", 0), output
                printed.append(output)

    assert "root wins on 20 of 20 seeds" in printed
    assert [line.split()[0] for line in printed[-3:]] == ["sound", "reproduced:", "reproduced:"]
    cells = pd.read_csv("study/results.csv", index_col="cell", dtype={"mae": str})
    assert list(cells["status"]) == ["ok"] * 80
    screened = cells[cells["aggregation.screen"] == "verify"]
    assert set(screened["silenced"]) == {3}
    assert set(screened["honest_silenced"]) == {0}
    assert float(cells["mae"][61]) == json.loads(Path("evidence/summary.json").read_text())["mae"]
    assert {path.suffix for path in Path("study/figures").iterdir()} == {".pdf", ".svg"}
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL)
