import multiprocessing
import os
import select
import signal
import subprocess
import sys

import pytest
import tomli_w

import dcm
from tests.sweeps.fixtures import FAULTY_PLUGIN, SMALL_SCENARIO, run_small_sweep

pytestmark = pytest.mark.usefixtures("no_report")

BLOCKING_PLUGIN = """
@dcm.attack
def block(step, attempt):
    if attempt.seed == 2 and os.environ.get("NOTIFY_DESCRIPTOR"):
        os.write(int(os.environ["NOTIFY_DESCRIPTOR"]), b"!")
        __import__("time").sleep(600)
    return step
"""

UNGUARDED_SCRIPT = f"""
import resource, sys
from dcm.sweeps import local_executor
from dcm.sweeps.plan import create_plan

print("started", flush=True)
resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
local_executor.CAN_FORK, job_count = sys.argv[1] == "fork", int(sys.argv[2])
plan = create_plan({SMALL_SCENARIO!r}, {{}}, job_count, {{}})
print({{result.reason for _, result in local_executor.LocalExecutor(plan, job_count).run_cells(plan.cells)}})
"""


def test_the_files_depend_on_neither_the_job_count_nor_the_start_method(tmp_path, monkeypatch, plugin):
    plugin(FAULTY_PLUGIN)
    options = {"vary": {"groups.1.gain": [0.5, 1.0]}, "overrides": {"groups.1.activation": "faulty"}}
    run_small_sweep(tmp_path / "forked", jobs=3, **options)
    monkeypatch.setattr("dcm.sweeps.local_executor.CAN_FORK", False)
    run_small_sweep(tmp_path / "spawned", jobs=1, **options)
    for name in ("results.csv", "table.tex", "sweep.json"):
        assert (tmp_path / "spawned" / name).read_bytes() == (tmp_path / "forked" / name).read_bytes()


def test_a_crash_fails_none_of_the_concurrent_cells(tmp_path, plugin):
    plugin(FAULTY_PLUGIN)
    vary = {"groups.1.gain": [0.5, 1.0], "groups.1.fault": ["none", "crash"]}
    sweep = run_small_sweep(tmp_path / "out", vary=vary, overrides={"groups.1.activation": "faulty"}, jobs=4)
    assert [row["status"] for row in sweep.rows] == ["ok", "ok", "failed", "failed"] * 2
    assert all("signal 9" in row["reason"] for row in sweep.failed)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("start_method", "job_count"), [("fork", 5), ("spawn", 1)])
def test_a_script_needs_no_main_guard_and_no_raised_descriptor_limit(start_method, job_count, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    output = subprocess.check_output([sys.executable, script, start_method, str(job_count)], text=True)
    assert output.split() == ["started", "{None}"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_sweep_leaves_no_process_and_resumes(signal_number, tmp_path, plugin):
    plugin_file, sweep_directory, scenario = plugin(BLOCKING_PLUGIN), tmp_path / "out", tmp_path / "mine.toml"
    scenario.write_text(tomli_w.dumps(SMALL_SCENARIO | {"attacks": [{"kind": "block", "nodes": ["w1.1"]}]}))
    command = [sys.executable, "-m", "dcm", "sweep", scenario, "--seeds=4", "--jobs=1"]
    with subprocess.Popen(
        [*command, "--plugin", plugin_file, "--out", sweep_directory],
        stdout=subprocess.PIPE,
        env=os.environ | {"NOTIFY_DESCRIPTOR": "1"},
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.read(1) == b"!"
            while (sweep_directory / "journal.jsonl").read_bytes().count(b"\n") < 2:
                assert process.poll() is None
            with pytest.raises(dcm.InputError, match="another process is sweeping"):
                dcm.sweep(scenario, sweep_directory, seeds=4)
        finally:
            process.send_signal(signal_number)
        # The pipe closes only when the cell process that inherited it has exited too.
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.read() == b""
    assert process.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    with pytest.raises(dcm.InputError, match="unfinished"):
        dcm.reproduce(sweep_directory)
    with (sweep_directory / "journal.jsonl").open("ab") as journal:
        journal.write(b'[3,{"metrics":{"mae":0.0')
    progress_counts = []
    sweep = dcm.sweep(
        scenario, sweep_directory, seeds=4, progress=lambda count, _: progress_counts.append(count)
    )
    assert (sweep.resumed, progress_counts) == (2, [2, 3, 4])
    assert sweep.rows == dcm.sweep(scenario, tmp_path / "uninterrupted", seeds=4).rows
    assert dcm.sweep(scenario, sweep_directory, seeds=4).resumed == 4
