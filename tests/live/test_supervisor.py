import os
import signal
import subprocess
import sys

import pytest

import dcm
from tests.live.process_queries import is_running, wait_until

ONE_WORKER = {"groups": [{"model": "znn1", "workers": 1}], "signature": "ed25519"}

FAILING_PLUGIN = """
import os, resource, dcm
from pathlib import Path

SIZE = float(Path(__file__).with_name("size.txt").read_text())

@dcm.attack
def fail(step, attempt):
    if attempt.round >= 2:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {}
    return step + SIZE
"""


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("1 / 0", "mine.py, line 11: ZeroDivisionError"),
        ("os.abort()", "it crashed 3 times, last with SIGABRT"),
    ],
)
def test_a_node_that_fails_in_a_plugin_stops_the_run(statement, message, tmp_path):
    (tmp_path / "mine.py").write_text(FAILING_PLUGIN.format(statement))
    (tmp_path / "size.txt").write_text("0.5")
    settings = ['groups=[{model="znn1",workers=1}]', 'attacks=[{kind="fail",nodes=["w1.1"],start=0}]']
    command = [sys.executable, "-m", "dcm", "up", "paper", "--plugin=mine.py", "--tick=0.05"]
    command += [f"--set={setting}" for setting in settings]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert f"w1.1 failed: {message}" in process.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_process_or_key_and_a_sound_run_directory(signal_number, tmp_path):
    program = f"""
import signal, sys, dcm
signal.signal(signal.SIGINT, signal.default_int_handler)
dcm.up(dcm.load("paper", {ONE_WORKER}), sys.argv[1], started=lambda name, pid: print(pid, flush=True),
       progress=lambda completed, total: print(completed, flush=True))
"""
    command = [sys.executable, "-c", program, tmp_path / "run"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as process:
        pids = [int(process.stdout.readline()) for _ in range(2)]
        assert [int(process.stdout.readline()) for _ in range(3)] == [1, 2, 3]
        process.send_signal(signal_number)
    timeout = 60 if signal_number == signal.SIGKILL else 0  # after SIGINT, `up` itself cleans up
    assert wait_until(lambda: not any(map(is_running, pids)), timeout)
    assert wait_until(lambda: [path.name for path in tmp_path.iterdir()] == ["run"], timeout)
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete, audit.rounds >= 3) == (True, False, True)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_every_process_leaves_no_key(signal_number, tmp_path):
    program = f"""
import os, signal, dcm
signal.signal(signal.SIGHUP, signal.SIG_DFL)
dcm.up(dcm.load("paper", {ONE_WORKER} | dict(ledger="none")), pace=60,
       started=lambda name, pid: name == "a1" and print(os.getpgid(pid), flush=True),
       progress=lambda completed, total: print(completed, flush=True))
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment
    ) as process:
        launcher_group = int(process.stdout.readline())
        assert process.stdout.readline() == b"1\n"
        contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        os.killpg(launcher_group, signal_number)
        process.send_signal(signal_number)
    assert contents
    assert not any(b"secret" in content for content in contents)
    assert wait_until(lambda: not is_running(launcher_group))
    if signal_number != signal.SIGKILL:
        assert list(tmp_path.iterdir()) == []


def test_nodes_stop_if_their_launcher_is_killed(monkeypatch):
    pids, launchers, start_process = [], [], subprocess.Popen

    def start_and_record(*arguments, **options):
        launchers.append(start_process(*arguments, **options))
        return launchers[-1]

    def kill_launcher(completed, total):
        if completed == 2:
            launchers[-1].kill()

    scenario = dcm.load("paper", {**ONE_WORKER, "ledger": "none"})
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", start_and_record)
        with pytest.raises(ChildProcessError, match="launcher process"):
            dcm.up(scenario, started=lambda name, pid: pids.append(pid), progress=kill_launcher, pace=1)
    assert wait_until(lambda: not any(map(is_running, pids)))


UNGUARDED_SCRIPT = f"""
import os, dcm
from pathlib import Path

print("script started", flush=True)
attacks = [dict(kind="report", nodes=["w1.1"], start=0)]
for label in ("first", "second"):
    os.environ["RUN_LABEL"] = label
    plugin_path = Path(__file__).with_name("plugin.py")
    plugin_path.write_text(Path(__file__).with_name("template.txt").read_text().replace("LITERAL", label))
    dcm.load_plugin(plugin_path)
    dcm.up(dcm.load("paper", {ONE_WORKER} | dict(rounds=1, ledger="none", attacks=attacks)), tick=20)
"""
REPORTING_PLUGIN = """
import os, sys, dcm

@dcm.attack
def report(step, attempt):
    if sys.argv[:2] == ["dcm", "node"]:
        with open("observed.txt", "a") as file:
            print("LITERAL", os.environ["RUN_LABEL"], file=file)
    return step
"""


def test_an_unguarded_script_runs_repeatedly_and_nodes_ignore_the_current_directory(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    (tmp_path / "template.txt").write_text(REPORTING_PLUGIN)
    working_directory = tmp_path / "working"
    working_directory.mkdir()
    for module_name in ("multiprocessing", "numpy", "setproctitle", "socket"):
        (working_directory / f"{module_name}.py").write_text("raise SystemExit('shadowed')")
    command = [sys.executable, tmp_path / "script.py"]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout, process.stderr) == (0, "script started\n", "")
    assert set((working_directory / "observed.txt").read_text().splitlines()) == {
        "first first",
        "second second",
    }
