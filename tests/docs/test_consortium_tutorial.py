"""Runs docs/consortium-tutorial.md. Background commands are forked, which spares each of them the imports."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from anvil_node import Anvil
from scipy.stats import norm

import dcm
from dcm.live.local_consortium import find_free_endpoints
from tests.live.commands import ForkedNodes

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "consortium-tutorial.md"
AGGREGATORS = {"study.toml": ["a1", "a2", "a3", "a4"], "tracker.toml": ["a1"]}


class Shell:
    """The part of sh that the page uses. `outputs` has the standard output of each foreground command."""

    def __init__(self, dcm_command, nodes):
        self.outputs, self.background_commands = [], []
        self._dcm_command, self._nodes = dcm_command, nodes

    def run_line(self, line):
        line = re.sub(r"\$\((.*?)\)", lambda match: subprocess.getoutput(match[1]), line)
        match shlex.split(line):
            case ["anvil", *_, "&"] | ["export", "DCM_RPC=http://127.0.0.1:8545"]:
                pass  # the test's own chain is on a free port
            case ["dcm", "node", roster, "--key", key, *options, "&"]:
                self._nodes.start_process(key, roster, Path(key), *options)
                self.background_commands.append(key)
            case ["python", script, "|", "dcm", *arguments]:
                command = f"{shlex.join([sys.executable, script])} | {shlex.quote(sys.executable)} -m dcm "
                output = subprocess.check_output(command + shlex.join(arguments), shell=True, text=True)
                self.outputs.append(output)
            case ["dcm", *arguments, ">", file]:
                Path(file).write_text(self._run_command(*arguments))
            case ["dcm", "consortium", "init", scenario, *options]:
                endpoints = find_free_endpoints(AGGREGATORS[scenario]).items()
                options += [f"--endpoint={name}={endpoint}" for name, endpoint in endpoints]
                self._run_command("consortium", "init", scenario, *options)
            case [program, *arguments]:
                assert program == "dcm"
                self.outputs.append(self._run_command(*arguments))

    def _run_command(self, *arguments):
        exit_code, output = self._dcm_command(*arguments)
        assert exit_code == 0, output
        return output


def test_the_tutorial_works_and_says_what_happens(dcm_command, tmp_path, capsys, monkeypatch):
    shutil.copy(ROOT / "examples" / "SolutionConsumer.json", tmp_path)
    blocks = re.findall(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    with Anvil(save_interval=None) as anvil, closing(ForkedNodes(DCM_RPC=anvil.url)) as nodes:
        monkeypatch.setenv("DCM_RPC", anvil.url)
        shell = Shell(dcm_command, nodes)
        for language, file, code in blocks:
            if file:
                Path(file).write_text(code)
            elif language == "python":
                exec(code, {})
            else:
                for line in code.replace("\\\n", "").splitlines():
                    shell.run_line(line)
        assert {nodes.wait_for_exit(name) for name in shell.background_commands} == {0}
    assert f"It prints `{capsys.readouterr().out.strip()}`" in PAGE.read_text()

    _, _, public_audit, site_audit, _, fed_lines, followed_lines = shell.outputs
    assert public_audit.startswith("sound and complete")
    assert site_audit.startswith("sound and complete")
    assert site_audit != public_audit
    assert len(fed_lines.splitlines()) == 20
    assert followed_lines.split() == fed_lines.split()
    assert dcm.audit("tracking").complete

    # At the maximum of the Tobit likelihood, the generalised residuals are orthogonal to the inputs.
    rows = pd.concat(pd.read_csv(f"{clinic}.csv") for clinic in ("north", "south", "west"))
    latent = dcm.fitted("fit").predict(rows, latent=True)
    sigma = json.loads(Path("fit/summary.json").read_text())["sigma"]
    ratio = norm.pdf(latent / sigma) / norm.cdf(-latent / sigma)
    residuals = np.where(rows["level"] > 0, (rows["level"] - latent) / sigma, -ratio)
    np.testing.assert_allclose(residuals @ np.c_[np.ones(600), rows[["dose", "age"]]], 0, atol=1e-5)
