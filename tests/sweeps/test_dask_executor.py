"""Uses a real scheduler and two workers, each in its own process on the loopback interface."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import dcm
from tests.sweeps.fixtures import FAULTY_PLUGIN, run_small_sweep, write_samples

pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")

SERVER_PROGRAM = """
import asyncio, multiprocessing, sys
from distributed import Scheduler, Worker

async def run_server(role, scheduler_file):
    options = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options["scheduler_file"] = scheduler_file
    server = Scheduler(port=0, **options) if role == "scheduler" else Worker(nthreads=1, **options)
    async with server:
        await server.finished()

multiprocessing.current_process().daemon = True  # as under `dask worker`
asyncio.run(run_server(*sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("cluster")
    scheduler_file = working_directory / "scheduler.json"
    with ExitStack() as cleanup:
        for role in ("scheduler", "worker", "worker"):
            command = [sys.executable, "-c", SERVER_PROGRAM, role, scheduler_file]
            process = cleanup.enter_context(subprocess.Popen(command, cwd=working_directory))
            cleanup.callback(process.kill)
            while not (scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")):
                assert process.poll() is None
                time.sleep(0.05)
        yield json.loads(scheduler_file.read_text())["address"]


def test_a_cluster_receives_data_and_plugins_and_gives_the_same_files(
    scheduler, tmp_path, plugin, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dcm.sweeps.dask_executor.MAX_SUBMITTED_CELLS", 3)
    write_samples(tmp_path / "log.csv", 1)
    plugin(FAULTY_PLUGIN.replace("error[1, 0]", "0")).unlink()
    overrides = {
        "equation": {"samples": "log.csv", "noise": 0.1},
        "rounds": 8,
        "groups.1.activation": "faulty",
    }
    options = {"vary": {"groups.1.fault": ["crash", "exception", "none"]}, "overrides": overrides}
    local_sweep = run_small_sweep("local", **options)
    remote_sweep = run_small_sweep("remote", scheduler=scheduler, **options)
    assert [row["status"] for row in remote_sweep.rows] == ["failed"] * 4 + ["ok"] * 2
    for name in ("results.csv", "table.tex"):
        assert (local_sweep.path / name).read_bytes() == (remote_sweep.path / name).read_bytes()

    plugin(FAULTY_PLUGIN.replace("return error", "return error / 2"))
    assert not dcm.reproduce("remote", cell=5, scheduler=scheduler), "the workers kept the old plug-in"


def test_a_plugin_that_fails_to_load_on_a_worker_is_an_input_error(scheduler, tmp_path, plugin, monkeypatch):
    monkeypatch.setenv("CLIENT_ONLY", "1")
    plugin(f"os.environ['CLIENT_ONLY']{FAULTY_PLUGIN}")
    with pytest.raises(dcm.InputError, match=r"in a cell process, mine\.py, line 4: KeyError"):
        run_small_sweep(tmp_path / "out", 1, scheduler=scheduler, overrides={"groups.1.activation": "faulty"})


def test_a_rule_without_a_plugin_file_runs_locally_but_not_on_a_cluster(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(dcm.activation, "_rules", dict(dcm.activation._rules))
    dcm.activation("halved")(lambda error: error / 2)
    options = {"overrides": {"groups.1.activation": "halved"}}
    assert not run_small_sweep(tmp_path / "local", **options).failed
    with pytest.raises(dcm.InputError, match=r"'halved' can(no|')t be sent"):
        run_small_sweep(tmp_path / "remote", scheduler=scheduler, **options)


def test_an_address_without_a_scheduler_is_an_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr("dcm.sweeps.dask_executor.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(dcm.InputError, match="cannot connect to a Dask scheduler"):
            run_small_sweep(tmp_path / "out", scheduler=f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}")
    assert not list(tmp_path.iterdir())
