"""Executes the example notebook in a kernel, followed by cells that use the rest of the notebook API."""

import base64
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOK_PATH = ROOT / "examples" / "compare_models.ipynb"
SWEEP_CELL = """
import asyncio
from dataclasses import dataclass
import dcm.api.sweep_runner

asyncio.get_running_loop()
assert runs["taylor"].error[100:].max() < baseline.error[100:].max() / 2

@dataclass
class Limiter:
    width: float

    def apply(self, error):
        return error.clip(-self.width, self.width)

@dcm.activation
def limited(error):
    return Limiter(WIDTH).apply(error)

dcm.api.sweep_runner.import_report_writer = lambda: lambda path: None  # the slowest part
calls = []
sweep = dcm.sweep(
    scenario, "sweep", seeds=1, vary={"groups.1.activation": ["limited", "saturating"]},
    overrides={"rounds": 20}, progress=lambda *counts: calls.append(counts),
)
assert calls == [(0, 2), (1, 2), (2, 2)]
assert sweep.to_dataframe()["status"].tolist() == ["ok", "ok"]
"""


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def outputs_by_cell(working_directory):
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(SWEEP_CELL))
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in "TMPDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR":
            monkeypatch.setenv(name, str(working_directory))
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": working_directory}})
        client.execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def test_the_notebook_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(NOTEBOOK_PATH, as_version=4).cells)


def test_the_notebook_displays_its_results_and_each_figure_once(outputs_by_cell):
    result, table, solution, audited_result, comparison, _ = outputs_by_cell
    assert "Not audited" in result[-1].data["text/html"]
    assert "X_2_1" in table[-1].data["text/html"]
    assert "Audit passed" in audited_result[-1].data["text/html"]
    for outputs in solution, comparison:
        (image,) = [output.data["image/png"] for output in outputs if "data" in output]
        assert base64.b64decode(image).startswith(b"\x89PNG")


def test_the_printed_commands_verify_the_run_and_the_sweep_in_a_new_process(
    outputs_by_cell, working_directory
):
    text = "".join(output.get("text", "") for outputs in outputs_by_cell for output in outputs)
    commands = [shlex.split(line) for line in re.findall(r"Others run: (.*)", text)]
    assert [command[1] for command in commands] == ["audit", "reproduce"]
    for command in commands:
        process = subprocess.run([sys.executable, "-m", *command], cwd=working_directory, capture_output=True)
        assert process.returncode == 0, process.stderr
