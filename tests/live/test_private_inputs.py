import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dcm
from dcm.live.local_consortium import find_free_endpoints
from dcm.live.node_storage import NodeStorage
from dcm.live.worker_journal import JournaledSite
from dcm.messages.envelope import MessageKind, SignedMessage
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.site_files import load_site
from tests.live.commands import ForkedNodes

PRIVATE_MODEL = """
@dcm.model("trade-secret")
def extrapolate(now):
    P = now.P + 0.9 * now.period * now.dP
    return P, now.Q + 0.9 * now.period * now.dQ - P @ now.X
"""
ONE_WORKER = {"groups": [{"model": "znn1", "workers": 1}], "signature": "ed25519", "rounds": 12}


def deploy_consortium(scenario, anvil, directory):
    roster = dcm.init_consortium(scenario, directory, endpoints=find_free_endpoints(["a1"]), pace=0, tick=20)
    dcm.deploy_consortium(roster, anvil.url)
    return roster


def test_only_the_worker_knows_its_private_model(anvil, tmp_path, plugin):
    scenario = dcm.load("paper", {**ONE_WORKER, "aggregation": {"screen": "trust-region"}})
    roster = deploy_consortium(scenario, anvil, tmp_path / "consortium")
    (tmp_path / "own.py").write_text(f"import dcm\n{PRIVATE_MODEL}")
    keys = roster.parent / "keys"
    with closing(ForkedNodes(DCM_RPC=anvil.url)) as nodes:
        nodes.start_process("a1", roster, keys / "a1.key", "--out", tmp_path / "run")
        options = ["--plugin", tmp_path / "own.py", "--model=trade-secret"]
        nodes.start_process("w1.1", roster, keys / "w1.1.key", *options)
        assert (nodes.wait_for_exit("w1.1"), nodes.wait_for_exit("a1")) == (0, 0)
    assert dcm.audit(tmp_path / "run", rpc=anvil.url).complete
    files = [path for path in (roster, *(tmp_path / "run").rglob("*")) if path.is_file()]
    assert [
        path for path in files if b"trade-secret" in path.read_bytes() or b"own.py" in path.read_bytes()
    ] == []

    *_, live_result = dcm.follow_results(roster, rpc=anvil.url)
    unsigned = {"signature": "none", "ledger": "none"}
    assert (live_result.solution != dcm.run(dcm.load(scenario, unsigned)).solution[-1]).any()
    plugin(PRIVATE_MODEL)
    public_result = dcm.run(dcm.load(scenario, {**unsigned, "groups.1.model": "trade-secret"}))
    assert live_result.solution.tobytes() == public_result.solution[-1].tobytes()


def test_private_inputs_that_do_not_apply_are_rejected(anvil, tmp_path):
    roster = deploy_consortium(dcm.load("paper", ONE_WORKER), anvil, tmp_path / "consortium")
    for name, options, message in [
        ("w1.1", {"model": "znn2"}, "trust-region"),
        ("w1.1", {"data": "own.csv"}, "no sites"),
        ("w1.1", {"min_rows": 3}, "needs --data"),
        ("a1", {"model": "znn2"}, "not for an aggregator"),
    ]:
        with pytest.raises(dcm.InputError, match=message):
            dcm.node(roster, roster.parent / f"keys/{name}.key", rpc=anvil.url, **options)
    assert not list(roster.parent.rglob("*.state"))


FEDERATED = {
    "kind": "federated",
    "signature": "ed25519",
    "ledger": "none",
    "sites": ["north", "south", "west"],
    "data": {"target": "y", "inputs": ["x"], "lower": 0, "encoding": {"west": "utf-16"}},
}


@pytest.fixture
def site_data(tmp_path):
    """Two files, and a DataFrame, to which no encoding applies."""
    rng, data = np.random.default_rng(0), {}
    for site in FEDERATED["sites"]:
        x = rng.normal(size=60)
        data[site] = pd.DataFrame({"x": x, "y": np.maximum(0, x + rng.normal(size=60))})
        if site != "west":
            data[site].to_csv(tmp_path / f"{site}-rows.csv", index=False)
            data[site] = tmp_path / f"{site}-rows.csv"
    return data


def test_a_killed_site_resumes_and_each_salt_checks_its_site(site_data, tmp_path):
    pids, command_lines = {}, {}

    def kill_site(completed, total):
        if completed == 2:
            command_lines.update(
                (name, Path(f"/proc/{pid}/cmdline").read_text()) for name, pid in pids.items()
            )
            os.kill(pids["south"], signal.SIGKILL)

    run_directory = tmp_path / "run"
    options = {"started": pids.__setitem__, "progress": kill_site, "pace": 0.2}
    result = dcm.up(FEDERATED, run_directory, data=site_data, **options)
    assert result.summary["coefficients"] == dcm.run(FEDERATED, data=site_data).summary["coefficients"]
    assert [name for name, line in command_lines.items() if "north-rows" in line] == ["north"]
    salts = {site: tmp_path / "run.salts" / f"{site}.salt" for site in site_data}
    assert {path.stat().st_mode & 0o777 for path in salts.values()} == {0o600}
    audit = dcm.audit(run_directory, data=site_data, salts=salts)
    assert (audit.complete, list(audit.unchecked_sites)) == (True, [])
    contents = b"".join(path.read_bytes() for path in run_directory.rglob("*") if path.is_file())
    assert b"-rows.csv" not in contents
    assert not any(bytes.fromhex(path.read_text()) in contents for path in salts.values())


def test_a_site_restarts_only_with_the_file_that_it_committed_to(site_data, tmp_path):
    with dcm.deploy(FEDERATED, data=site_data) as deployment:
        scenario, first_round = deployment.scenario, deployment.recorder.statistics.next_round

    def answer_first_call(path):
        with closing(NodeStorage(tmp_path / "state", is_volatile=True)) as storage:
            workload = create_workload(
                scenario, {"north": load_site(scenario, "north", path, storage.load_salt())}
            )
            site = workload.create_worker("north", 1, first_round.committee, first_round.roster.keys)
            return JournaledSite(site, storage).receive(
                SignedMessage(MessageKind.CALL, 0, "a1", b"", b"", b"")
            )

    [reply] = answer_first_call(site_data["north"])
    assert (tmp_path / "state/site.salt").stat().st_mode & 0o777 == 0o600
    with pytest.raises(dcm.InputError, match="commit"):
        answer_first_call(site_data["south"])
    assert list(answer_first_call(site_data["north"])) == [reply]
