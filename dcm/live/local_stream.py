"""The source of `dcm up`. It runs on the calling thread, while another thread records the run."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any

from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError
from dcm.live.aggregator_driver import SHUTDOWN_TIMEOUT
from dcm.live.consortium_config import find_sample_codec
from dcm.live.evidence_monitor import EvidenceMonitor
from dcm.live.node_startup import DeployedConsortium
from dcm.live.sample_queue import Overflow, SampleQueue
from dcm.live.source_driver import SourceDriver, StreamEnded
from dcm.live.stream import ResultCallback, Stream, feed_samples
from dcm.live.supervisor import ProcessSupervisor
from dcm.messages.keys import PrivateKey
from dcm.runs.recorder import ProgressCallback
from dcm.scenarios.kinds import create_workload
from dcm.workload.scenario import Scenario

type SampleSubmitter = Callable[[SourceDriver], object]


def prepare_input(
    resources: ExitStack,
    scenario: Scenario,
    source: Any,
    overflow: Overflow,
    on_result: ResultCallback | None,
    is_stop_requested: Callable[[], bool],
) -> SampleSubmitter | None:
    """Start reading `source`, before anything is deployed. Return None if `scenario` has no stream."""
    codec = find_sample_codec(create_workload(scenario))
    if codec is None:
        if source is not None:
            raise InputError(f"{scenario.origin} has no [stream], so it takes no --input")
        return None
    if source is None:
        raise InputError(f"{scenario.origin} has a [stream]: pass --input FILE, or --input - for a pipe")
    if callable(source):
        return lambda driver: source(Stream(driver, ExitStack()))
    queue = resources.enter_context(closing(SampleQueue(codec.read_input(source), overflow)))
    queue.check_header()
    return lambda driver: feed_samples(driver, queue, on_result or (lambda _: None), is_stop_requested)


def record_stream(
    monitor: EvidenceMonitor,
    supervisor: ProcessSupervisor,
    source_key: PrivateKey,
    submit_samples: SampleSubmitter,
    round_timeout: float,
    progress: ProgressCallback | None,
) -> str | None:
    """Like `monitor.record_rounds`. The stream ends when `submit_samples` returns or is interrupted."""
    source_deadline = math.inf

    def record_rounds() -> str | None:
        nonlocal source_deadline
        try:
            stop_reason = monitor.record_rounds(round_timeout, progress, lambda: not driver.is_waiting)
        except BaseException:
            source_deadline = -math.inf
            raise
        # The final record may have the last result, and may not have reached the source yet.
        source_deadline = -math.inf if stop_reason else time.monotonic() + SHUTDOWN_TIMEOUT
        return stop_reason

    with ExitStack() as resources:
        context = DeployedConsortium(supervisor.directory).open_context(
            resources,
            source_key,
            supervisor.get_state_root(SOURCE_NAME),
            is_volatile=True,
            is_stop_requested=lambda: time.monotonic() > source_deadline,
            rpc=None,
            is_reachable=True,
        )
        driver = SourceDriver(context)
        executor = resources.enter_context(ThreadPoolExecutor(1, "dcm-recorder"))
        resources.callback(monitor.request_stop)
        recording = executor.submit(record_rounds)
        with suppress(StreamEnded):  # the recording has the reason
            with suppress(KeyboardInterrupt):
                submit_samples(driver)
            driver.end_stream()
        return recording.result()
