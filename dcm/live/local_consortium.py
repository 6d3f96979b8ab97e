"""`dcm up`: a whole consortium on this machine, one process for each node, and its run directory."""

import copy
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from dcm.consensus.node_names import name_successor
from dcm.errors import InputError
from dcm.live.approvals import ApprovalFile
from dcm.live.consortium_config import CONFIG_FILE, ConsortiumConfig, list_listening_nodes
from dcm.live.evidence_monitor import EvidenceMonitor
from dcm.live.key_files import AGGREGATOR_SCHEME, encode_key, format_identity
from dcm.live.latency_log import LATENCY_FILE, read_max_latencies
from dcm.live.local_stream import prepare_input, record_stream
from dcm.live.node_storage import SALT_FILE, get_state_directory
from dcm.live.private_inputs import warm_up_worker
from dcm.live.sample_queue import Overflow
from dcm.live.stream import ResultCallback
from dcm.live.supervisor import ProcessSupervisor
from dcm.parallel import count_cores
from dcm.runs.local_deployment import LocalDeployment
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import ScenarioSource, load
from dcm.scenarios.plugins import get_user_rules, require_plugins
from dcm.scenarios.site_files import write_salt
from dcm.workload.private_data import DATA_FRAME_NAME, SiteFile, SiteSources
from dcm.workload.scenario import Scenario

MAX_PROCESSES = 256
LOW_PRIORITY_PACE = 0.2
"""Below this pace in seconds, a batch for the embedded chain at normal priority would delay a round."""
MAX_IDLE_TICKS = 150
RESTART_ALLOWANCE = 30.0
"""A run stops if no round is certified within the pace, MAX_IDLE_TICKS ticks and this many seconds."""

_PORTS = range(10_000, 32_000)
"""Below the ephemeral range, in which an outgoing connection could take the port of a killed node."""


def up(
    scenario: ScenarioSource,
    out: str | Path | None = None,
    *,
    pace: float | None = None,
    tick: float | None = None,
    keystore: str | Path | None = None,
    input: Any = None,
    overflow: Overflow = "block",
    on_result: ResultCallback | None = None,
    is_ordered_to_stop: Callable[[], bool] = lambda: False,
    data: SiteSources | None = None,
    min_rows: int | None = None,
    progress: ProgressCallback | None = None,
    started: Callable[[str, int], None] | None = None,
) -> Result:
    """Run a scenario live on loopback, restarting any node that is killed. Raises Stopped as `run` does.

    `started(name, pid)` is called for each process. The result's `latency` holds, for each round, the
    seconds from its start to its certificate at the slowest aggregator.
    `data` and `min_rows` are as in `run`.

    A stream takes `input`, `overflow`, `on_result` and `is_ordered_to_stop` as `feed` does, or as `input` a
    function that submits the samples to a Stream. KeyboardInterrupt ends it normally.
    """
    scenario = load(scenario)
    config = ConsortiumConfig.create(scenario, pace, tick)
    _check_can_run_locally(scenario)
    plugins = require_plugins(get_user_rules(scenario))

    with ExitStack() as resources:
        submit_samples = prepare_input(resources, scenario, input, overflow, on_result, is_ordered_to_stop)
        deployment = resources.enter_context(
            LocalDeployment(scenario, out, keystore, data=data, min_rows=min_rows)
        )
        first_round = deployment.recorder.statistics.next_round
        if first_round.computation.is_finished:
            return deployment.recorder.finish(count_cores())
        for name, group in deployment.workload.founders[:1]:
            if not deployment.sites:
                warm_up_worker(create_workload(scenario), first_round, name, group)  # fills the compile cache
        if deployment.ledger and not submit_samples and 0 < config.pace < LOW_PRIORITY_PACE:
            deployment.ledger.lower_submission_priority()

        supervisor = ProcessSupervisor(plugins, _build_node_environment(deployment), started)
        with closing(supervisor), closing(EvidenceMonitor(deployment, supervisor)) as monitor:
            _start_nodes(deployment, config, supervisor)
            round_timeout = config.pace + MAX_IDLE_TICKS * config.tick + RESTART_ALLOWANCE
            if submit_samples and (source_key := deployment.source_key):
                stop_reason = record_stream(
                    monitor, supervisor, source_key, submit_samples, round_timeout, progress
                )
            else:
                stop_reason = monitor.record_rounds(round_timeout, progress)
            latency = read_max_latencies(
                path
                for name in deployment.recorder.statistics.next_round.committee.served_keys
                for path in supervisor.find_state_files(name, LATENCY_FILE)
            )
        result = deployment.recorder.finish(count_cores(), stop_reason)
        return copy.replace(result, arrays={**result.arrays, "latency": latency})


def find_free_endpoints(names: Sequence[str]) -> dict[str, str]:
    """Assign an unused loopback port to each name."""
    ports: list[int] = []
    while len(ports) < len(names):
        with socket.socket() as probe, suppress(OSError):
            if (port := secrets.choice(_PORTS)) not in ports:
                probe.bind(("127.0.0.1", port))
                ports.append(port)
    return {name: f"127.0.0.1:{port}" for name, port in zip(names, ports, strict=True)}


def _check_can_run_locally(scenario: Scenario) -> None:
    if scenario.has_joins and scenario.ledger_kind != "rpc":
        raise InputError(
            f'{scenario.origin}: joins: a live worker registers by JSON-RPC, so set ledger = "URL"'
        )
    workload = create_workload(scenario)
    node_count = len(workload.founders) + len(workload.capacity) + len(scenario.replacements)
    if node_count > MAX_PROCESSES:
        raise InputError(
            f"{scenario.origin}: {node_count} nodes exceed the limit of {MAX_PROCESSES} processes on one "
            "machine: use dcm run"
        )


def _build_node_environment(deployment: LocalDeployment) -> dict[str, str]:
    """Secrets are passed in the environment, because any local user can read a command line."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DCM_KEYSTORE")}
    if deployment.funding_key:
        environment["DCM_RPC"] = deployment.scenario.ledger
        environment["DCM_PRIVATE_KEY"] = deployment.funding_key.hex()
    return environment


def _start_nodes(
    deployment: LocalDeployment, config: ConsortiumConfig, supervisor: ProcessSupervisor
) -> None:
    """Write the roster and the approvals, and start the founders. Successors start too, and wait."""
    first_round, scenario = deployment.recorder.statistics.next_round, deployment.scenario
    committee = first_round.committee
    founder_keys = {name: deployment.private_keys[key.data] for name, key in first_round.keys.items()}
    successor_keys = {
        name_successor(replacement.node): committee.scheme.generate_key()
        for replacement in scenario.replacements
    }
    endpoints = find_free_endpoints([*list_listening_nodes(deployment.workload), *successor_keys])
    config = config.with_nodes({name: format_identity(key) for name, key in founder_keys.items()}, endpoints)
    config.with_deployment(deployment.genesis_config, scenario).write(supervisor.directory / CONFIG_FILE)

    aggregator_keys = {name: founder_keys[name] for name in committee.names} | successor_keys
    for replacement in scenario.replacements:
        successor = name_successor(replacement.node)
        identity = format_identity(successor_keys[successor])
        approval = ApprovalFile(replacement.node, identity, endpoints[successor], replacement.round)
        for name, key in aggregator_keys.items():
            state_root = supervisor.get_state_root(name)
            approval.write(get_state_directory(state_root, deployment.genesis_config, key.public))
        deployment.recorder.add_sealing_key(successor_keys[successor])
    for name, key in (founder_keys | successor_keys).items():
        if key is deployment.source_key:
            continue
        scheme_name = AGGREGATOR_SCHEME if name in aggregator_keys else scenario.signature
        options = []
        if site := deployment.sites.get(name):
            state_root = supervisor.get_state_root(name)
            state_directory = get_state_directory(state_root, deployment.genesis_config, key.public)
            options = _prepare_site(site.file, state_directory)
        supervisor.start_node(name, encode_key(scheme_name, key), options)


def _prepare_site(file: SiteFile, state_directory: Path) -> list[str]:
    """Give the site the salt that was saved beside the run directory, and return its command-line options."""
    state_directory.mkdir(mode=0o700, parents=True)
    write_salt(state_directory / SALT_FILE, file.salt)
    path = Path(file.name).resolve()
    if not (path.is_file() and path.read_bytes() == file.content):  # a DataFrame or a pipe
        path = state_directory / (DATA_FRAME_NAME if file.name == DATA_FRAME_NAME else "data.csv")
        path.write_bytes(file.content)
    return [f"--data={path}", *([] if file.min_rows is None else [f"--min-rows={file.min_rows}"])]
