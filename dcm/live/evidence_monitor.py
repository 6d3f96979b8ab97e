"""Recording the run of `dcm up` from the evidence files of its aggregators."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from dcm.consensus.record import hash_record
from dcm.consensus.round import Round
from dcm.live.aggregator_driver import STARTUP_TIMEOUT
from dcm.live.committee_monitor import REPLACEMENTS_FILE, write_file_state
from dcm.live.key_files import encode_key
from dcm.live.node_storage import EVIDENCE_FILE
from dcm.live.supervisor import ProcessSupervisor
from dcm.messages.serialization import decode
from dcm.runs.evidence import EvidenceEntry, EvidenceReader
from dcm.runs.fork_detection import ForkDetector, ForkError
from dcm.runs.local_deployment import LocalDeployment
from dcm.runs.recorder import ProgressCallback
from dcm.runs.replay import replay_rounds
from dcm.workload.private_data import get_idle_delay

POLL_INTERVAL = 0.1


class EvidenceMonitor:
    """Records each round from the aggregator that stores it first, and checks the others for a fork."""

    def __init__(self, deployment: LocalDeployment, supervisor: ProcessSupervisor) -> None:
        self._deployment = deployment
        self._supervisor = supervisor
        self._fork_detector = ForkDetector()
        self._open_files = ExitStack()
        self._readers: dict[str, EvidenceReader] = {}
        self._joining_worker_count = 0
        self._stop_requested = threading.Event()

    def record_rounds(
        self,
        round_timeout: float,
        progress: ProgressCallback | None,
        is_source_idle: Callable[[], bool] = lambda: False,
    ) -> str | None:
        """Record up to the final record, and keep the nodes running. Return the reason if the run failed."""
        statistics = self._deployment.recorder.statistics
        deadline = time.monotonic() + STARTUP_TIMEOUT + round_timeout
        self._start_joining_workers()
        is_stop_requested = False
        while not (statistics.is_final or is_stop_requested):
            is_stop_requested = self._stop_requested.wait(POLL_INTERVAL)
            if is_source_idle():
                deadline = max(deadline, time.monotonic() + round_timeout)
            for name, round_number, frame in self._read_new_frames():
                digest = hash_record(decode(frame, EvidenceEntry).decision.proposal.record)
                try:
                    is_new_round = self._fork_detector.add_record(round_number, digest, name)
                except ForkError as error:
                    return f"{error.rule}: {error.detail}"
                if is_new_round:
                    self._record_round(frame, progress)
                    idle_delay = get_idle_delay(self._current_round.computation)
                    deadline = time.monotonic() + round_timeout + idle_delay
            if not statistics.is_final and (failure := self._supervisor.restart_exited_nodes()):
                return failure
            if time.monotonic() > deadline:
                note = self._current_round.committee.fault_tolerance_note
                return f"no quorum in round {self._current_round.number} for {round_timeout:.0f} s. {note}"
        return None

    def request_stop(self) -> None:
        """Make `record_rounds`, on another thread, return after it has recorded the stored rounds."""
        self._stop_requested.set()

    def close(self) -> None:
        self._open_files.close()

    @property
    def _current_round(self) -> Round:
        return self._deployment.recorder.statistics.next_round

    def _record_round(self, frame: bytes, progress: ProgressCallback | None) -> None:
        deployment = self._deployment
        [certified_round] = replay_rounds([frame], self._current_round, is_trusted=True)
        # On a JSON-RPC chain, the aggregators submit the rounds themselves.
        deployment.recorder.record_round(
            certified_round, submit=deployment.genesis_config.ledger == "embedded"
        )
        if certified_round.result.record.replaced:
            write_file_state(self._supervisor.directory / REPLACEMENTS_FILE, self._current_round.committee)
        self._start_joining_workers()
        if progress:
            progress(self._current_round.number, deployment.workload.round_count)

    def _start_joining_workers(self) -> None:
        for group in self._deployment.workload.get_joining_groups(self._current_round.number):
            self._joining_worker_count += 1
            scheme_name = self._deployment.scenario.signature
            encoded_key = encode_key(scheme_name, self._deployment.generate_joining_key())
            name, options = (
                f"joining worker {self._joining_worker_count}",
                [f"--join={group}", "--pay-deposit"],
            )
            self._supervisor.start_node(name, encoded_key, options, is_required=False)  # it may be rejected

    def _read_new_frames(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield the aggregator's name, the round number and the frame of each unread evidence entry."""
        for name in self._current_round.committee.served_keys:
            if name not in self._readers:
                for path in self._supervisor.find_state_files(name, EVIDENCE_FILE):
                    self._readers[name] = EvidenceReader(self._open_files.enter_context(path.open("rb")))
            if reader := self._readers.get(name):
                for frame in reader.read_frames():
                    yield name, reader.frame_count - 1, frame
