import json
import signal
import subprocess
import sys

import pytest

from tests.support.runs import run_unsigned

BLOCKING_PLUGINS = {
    "waits for a thread": """
with ThreadPoolExecutor() as pool:
    pool.submit(threading.Event().wait)
    notify()
""",
    "discards the exception": """
def compare(*_):
    notify()
    threading.Event().wait()
ctypes.CFUNCTYPE(None)(compare)()
threading.Event().wait()
""",
    "converts the exception": """
try:
    notify()
    threading.Event().wait()
except KeyboardInterrupt:
    raise ImportError from None
""",
}
PLUGIN_HEADER = """
import ctypes, os, threading
from concurrent.futures import ThreadPoolExecutor
def notify():
    os.write(2, b"blocked\\n")
"""


def interrupt_command(directory, *arguments):
    """Send SIGINT after the first line on standard error. Return the exit code and the later output."""
    with subprocess.Popen(
        [sys.executable, "-m", "dcm", *arguments],
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stderr.readline() == "blocked\n"
            process.send_signal(signal.SIGINT)
            output, error_output = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, output, error_output


@pytest.mark.parametrize("behavior", BLOCKING_PLUGINS)
def test_ctrl_c_ends_code_that_never_returns(behavior, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN_HEADER + BLOCKING_PLUGINS[behavior])
    exit_code, output, error_output = interrupt_command(tmp_path, "audit", ".", "--json", "--plugin=mine.py")
    assert (exit_code, json.loads(output)["error"], error_output) == (130, "interrupted", "")


def test_a_forced_exit_keeps_the_rounds_and_leaves_no_lock_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        PLUGIN_HEADER
        + """
import dcm
@dcm.attack
def block(step, attempt):
    with ThreadPoolExecutor() as pool:
        pool.submit(threading.Event().wait)
        notify()
"""
    )
    settings = ['attacks=[{kind="block",nodes=["w1.1"],start=3}]', "signature=none", "ledger=none"]
    result = interrupt_command(
        tmp_path, "run", "paper", "--plugin=mine.py", *(f"--set={text}" for text in settings)
    )
    assert result == (130, "", "")
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["paper-1"]
    run_unsigned(out=tmp_path / "expected", rounds=3)
    assert (tmp_path / "runs/paper-1/rounds.csv").read_text() == (
        tmp_path / "expected/rounds.csv"
    ).read_text()
