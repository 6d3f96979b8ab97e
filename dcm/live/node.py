"""`dcm node`: one aggregator or worker, identified by its key."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError
from dcm.live.admission import read_stored_admission, wait_for_admission
from dcm.live.aggregator_driver import AggregatorDriver
from dcm.live.chain_access import is_chain_reachable
from dcm.live.consortium_config import validate_endpoint
from dcm.live.key_files import make_key, read_key
from dcm.live.node_context import NodeContext
from dcm.live.node_startup import DeployedConsortium, find_key_name
from dcm.live.node_storage import get_state_root
from dcm.live.private_inputs import PrivateInputs
from dcm.live.worker_driver import WorkerDriver
from dcm.parallel import count_cores, limit_blas_threads
from dcm.runs.evidence import EvidenceLog
from dcm.runs.recorder import ProgressCallback, Recorder
from dcm.runs.replay import replay_rounds
from dcm.runs.result import Result
from dcm.storage.atomic_files import check_does_not_exist, stage_directory
from dcm.workload.scenario import Scenario

DEVELOPMENT_ACCOUNT_COUNT = 10
"""The prefunded accounts of a development chain. Aggregators use different ones, to avoid nonce conflicts."""
APPOINTMENT_POLL_INTERVAL = 0.5

_logger = logging.getLogger("dcm")


def node(
    roster: str | Path,
    key: str | Path,
    *,
    rpc: str | None = None,
    join: int | None = None,
    pay_deposit: bool = False,
    out: str | Path | None = None,
    keystore: str | Path | None = None,
    state: str | Path | None = None,
    volatile: bool = False,
    listen: str | None = None,
    data: Any = None,
    min_rows: int | None = None,
    model: str | None = None,
    progress: ProgressCallback | None = None,
    on_load: Callable[[Scenario], None] | None = None,
    announce: Callable[[str], None] = lambda name: None,
    is_ordered_to_stop: Callable[[], bool] = lambda: False,
) -> Result | None:
    """Run the node of the key file `key` until the run finishes. A restarted node resumes from `state`.

    An aggregator's key that is not a founder's waits until a record appoints it as a successor.
    With `join`, the key is created if necessary and registered for that group. `announce` is called with
    the node's id. An aggregator that is given `out` writes the run directory at the end, and returns the
    result. A `volatile` node does not sync its state to disk, and must not be restarted after a power loss.
    `on_load` is called with the roster's scenario. `pay_deposit` permits the deposit that joining may take.
    A site of a federated fit takes its file or DataFrame as `data`, and `min_rows` as `dcm.run` does.
    A worker computes its steps with the registered `model` instead of its group's, and tells nobody.
    """
    with ExitStack() as resources:
        resources.enter_context(limit_blas_threads())
        consortium, key_path = DeployedConsortium(roster), Path(key)
        scenario, first_round = consortium.scenario, consortium.first_round
        if on_load:
            on_load(scenario)
        if consortium.genesis_config.ledger != "rpc":
            rpc = None
        elif rpc is None:
            raise InputError("the chain's URL is missing: pass --rpc or set DCM_RPC")
        if listen:
            validate_endpoint("--listen", listen)
        if pay_deposit and join is None:
            raise InputError("--pay-deposit needs --join GROUP: only a joining worker pays a deposit")
        if join is not None:
            _check_can_join(join, consortium)
            if not key_path.exists():
                make_key(key_path, scenario.signature)
        private_key = read_key(key_path)

        name = find_key_name(first_round.keys, private_key.public)
        if first_round.committee.stream and name == SOURCE_NAME:
            raise InputError(f"the key in {key_path} is that of the source, {name}: run it with dcm feed")
        is_successor = name is None and join is None
        if is_successor and len(private_key.public.data) != first_round.committee.scheme.public_key_size:
            raise InputError(
                f"the key in {key_path} does not belong to a founder: to join as a worker, pass --join GROUP"
            )
        aggregator_group = first_round.committee.groups.get(name) if name else None
        is_aggregator = is_successor or aggregator_group is not None
        if out is not None:
            if not is_aggregator:
                raise InputError("--out is only for an aggregator: a worker does not have the evidence")
            check_does_not_exist(Path(out))
        private_inputs = PrivateInputs(data, min_rows, model)
        private_inputs.check_applicable(scenario, name, is_aggregator=is_aggregator)

        state_directory = consortium.get_state_directory(get_state_root(key_path, state), private_key.public)
        membership = (name, first_round.roster.members[name].group) if name and not is_aggregator else None
        known_membership, is_reachable = membership or read_stored_admission(state_directory), True
        if rpc is not None and state_directory.exists() and (is_aggregator or known_membership):
            is_reachable = is_chain_reachable(rpc)
        if not is_reachable:
            membership = known_membership
        is_sender = membership is None  # an admitted worker sends no transaction
        context = consortium.open_context(
            resources,
            private_key,
            state_directory,
            is_volatile=volatile,
            is_stop_requested=is_ordered_to_stop,
            rpc=rpc,
            is_reachable=is_reachable,
            keystore=keystore,
            account_index=(aggregator_group or 0) % DEVELOPMENT_ACCOUNT_COUNT if is_sender else None,
            listen_endpoint=listen,
        )

        if is_aggregator:
            if not (name := name or _wait_for_appointment(context)):
                return None
            announce(name)
            return _run_aggregator(context, name, None if out is None else Path(out), progress)
        if membership := membership or wait_for_admission(context, join or 0, pay_deposit):
            worker_name, group = membership
            announce(worker_name)
            WorkerDriver(context, private_inputs.create_worker(context, worker_name, group), group).run()
    return None


def _check_can_join(group: int, consortium: DeployedConsortium) -> None:
    workload = consortium.workload
    if not (workload.is_open and consortium.genesis_config.ledger == "rpc"):
        raise InputError(f"{consortium.config_path}: this run does not admit new workers")
    if not 1 <= group <= len(workload.capacity):
        raise InputError(f"--join: there is no group {group}: expected 1 to {len(workload.capacity)}")


def _wait_for_appointment(context: NodeContext) -> str | None:
    """Return the name that a record has given to this node's key, or None if a stop was requested."""
    monitor, public_key = context.committee_monitor, context.private_key.public
    for attempt in count():
        if name := find_key_name(monitor.state.committee.served_keys, public_key):
            return name
        if monitor.state.is_finished:
            raise InputError("the run finished before a record appointed this key as an aggregator")
        if not attempt:
            _logger.warning(
                "this key is not that of an aggregator: waiting until a quorum approves it with "
                "dcm consortium replace"
            )
        if context.is_stop_requested():
            break
        monitor.request_update()
        time.sleep(APPOINTMENT_POLL_INTERVAL)
    return None


def _run_aggregator(
    context: NodeContext, name: str, output_directory: Path | None, progress: ProgressCallback | None
) -> Result | None:
    committee = context.committee_monitor.state.committee
    retirement_round = committee.retirement_rounds.get(name)
    if retirement_round is None or len(committee.names) == 1:  # then the successor may need its records
        driver = AggregatorDriver(context, name)
        is_finished = driver.run(progress)
        if is_finished and output_directory:
            return _write_run_directory(context, driver.evidence, output_directory)
        if is_finished and context.ledger and not context.is_stop_requested():
            # Raises if the chain still refuses the rounds.
            context.ledger.flush_rounds(len(driver.evidence), driver.evidence.read_decision)
        retirement_round = driver.retirement_round
    if retirement_round is not None:
        note = ": only an aggregator of the last committee writes a run directory" if output_directory else ""
        _logger.warning("%s was replaced in round %d, and exits%s", name, retirement_round, note)
    return None


def _write_run_directory(context: NodeContext, evidence: EvidenceLog, output_directory: Path) -> Result:
    genesis_config, first_round = context.genesis_config, context.first_round
    recorder = Recorder(
        context.scenario, context.workload, genesis_config, first_round, context.ledger, context.private_key
    )
    with closing(recorder):
        with stage_directory(output_directory) as staging_directory:
            recorder.create_files(staging_directory, output_directory, dict(context.config.files))
            for certified_round in replay_rounds(evidence, first_round, is_trusted=True):
                recorder.record_round(certified_round, submit=False)
        return recorder.finish(count_cores())
