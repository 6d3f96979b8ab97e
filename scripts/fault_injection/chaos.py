"""A live run during which node processes and the Ethereum node are killed."""

import os
import random
import signal
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from anvil_node import Anvil
from eth_hash.auto import keccak

import dcm
from dcm.live.consortium_config import list_aggregators
from dcm.scenarios.kinds import create_workload
from fault_injection.invariants import InvariantViolation

_ROUND_RECORDED = b"RoundRecorded(uint64,bytes32,bool,(string,uint16,bytes32)[],string[],bytes32,bytes)"


def run_with_kills(
    anvil: Anvil,
    scenario: dcm.Scenario,
    output_directory: Path,
    kill_count: int,
    seed: int,
    max_outage: float,
    **up_options: Any,
) -> tuple[dcm.Result, list[str]]:
    """Return the result and the names of the killed processes. Raises InvariantViolation.

    anvil is killed once, and `kill_count` nodes are each unavailable for up to `max_outage` seconds.
    """
    rng, pids, killed_names = random.Random(seed), dict[str, int](), list[str]()
    workload = create_workload(scenario)
    round_count, aggregators = workload.round_count, list_aggregators(workload)
    kill_rounds = rng.sample(range(2, round_count * 3 // 4), kill_count + 1)
    role_by_round = dict(zip(kill_rounds, ["anvil", *["aggregator", "worker"] * kill_count], strict=False))

    def kill_scheduled_process(completed: int, total: int) -> None:
        if not (role := role_by_round.get(completed)):
            return
        if role == "anvil":
            anvil.kill()
            anvil.start()
            killed_names.append(role)
        elif running := sorted(name for name in pids if (name in aggregators) == (role == "aggregator")):
            killed_names.append(name := rng.choice(running))
            _send_signal(pids.pop(name), signal.SIGKILL)

    def on_started(name: str, pid: int) -> None:
        if not pids and not killed_names:
            anvil.save_state()  # the contract is deployed; from here on, a kill may lose the newest blocks
        if name in killed_names:  # without the pause, it would be back before any timeout
            _send_signal(pid, signal.SIGSTOP)
            threading.Timer(rng.uniform(0, max_outage), _send_signal, (pid, signal.SIGCONT)).start()
        pids[name] = pid

    try:
        scenario = dcm.load(scenario, {"ledger": anvil.url})
        result = dcm.up(
            scenario, output_directory, progress=kill_scheduled_process, started=on_started, **up_options
        )
    except dcm.Stopped as stopped:  # `up` compares the records of all aggregators, and stops at a fork
        raise InvariantViolation(str(stopped)) from None
    _check_workers(result, output_directory, range(round_count * 7 // 8, round_count))
    check_ledger(anvil, result.summary["contract"], round_count)
    if not (audit := dcm.audit(output_directory, rpc=anvil.url)).complete:
        raise InvariantViolation(f"audit: {audit.finding or audit.notes}")
    return result, killed_names


def _send_signal(pid: int, signal_number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal_number)


def _check_workers(result: dcm.Result, run_directory: Path, last_rounds: range) -> None:
    """Only attackers may be silenced, and every other worker must have a result in `last_rounds`."""
    for row in result.nodes:
        if row["silenced"] is not None and not row["attacked"]:
            raise InvariantViolation(f"false accusation: the honest {row['node']} is silenced")
    absent_workers = {str(row["node"]) for row in result.nodes if row["role"] == "worker"}
    absent_workers -= set(result.summary["silenced"])
    for round_number in reversed(last_rounds):
        if absent_workers:
            results_table = dcm.show(run_directory, round=round_number)[-1]
            absent_workers -= {worker for _, worker, *_ in results_table.rows}
    if absent_workers:
        raise InvariantViolation(f"lost worker: {min(absent_workers)} never recovered")


def check_ledger(anvil: Anvil, contract_address: str, round_count: int) -> None:
    query = {
        "address": contract_address,
        "fromBlock": "0x0",
        "topics": [f"0x{keccak(_ROUND_RECORDED).hex()}"],
    }
    event_counts = Counter(int(log["topics"][1], 16) for log in anvil.send_request("eth_getLogs", query))
    if event_counts != Counter(range(round_count)):
        raise InvariantViolation("chain: not every round is recorded exactly once")
