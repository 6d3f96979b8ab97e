"""`dcm.open_stream` and `dcm feed`: the source of a live stream."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError
from dcm.live.chain_access import is_chain_reachable
from dcm.live.key_files import read_key
from dcm.live.node_startup import DeployedConsortium, find_key_name
from dcm.live.node_storage import get_state_root
from dcm.live.sample_queue import EMPTY_INPUT_MESSAGE, Overflow, SampleQueue
from dcm.live.source_driver import SourceDriver, StreamEnded
from dcm.workload.streams import StreamResult

INPUT_POLL_INTERVAL = 0.05
"""Seconds between two checks of the connections, and for a stop request, while no row arrives."""

type ResultCallback = Callable[[StreamResult], object]

_logger = logging.getLogger("dcm")


class Stream:
    """The source of a live run. Use it from one thread, in a `with`: leaving the block ends the run."""

    def __init__(self, driver: SourceDriver, resources: ExitStack) -> None:
        self.resumed_result = driver.resume_stream()
        """After a restart, the result of the sample that the previous process signed last."""
        self._driver = driver
        self._resources: ExitStack | None = resources.pop_all()
        self._is_end_reported = False

    def submit_sample(self, t: float, **matrices: object) -> StreamResult:
        """Sign a sample, wait for its round's record, and return the result after verifying the certificate.

        An unusable sample raises InputError, and is not signed. Raises StreamEnded if the run has ended.
        """
        if self._resources is None:
            raise InputError("the stream is closed")
        codec = self._driver.codec
        sample = codec.create_sample(t, matrices)
        codec.check_interval(sample.t, self._driver.last_time)
        try:
            return self._driver.submit_sample(sample)
        except StreamEnded:
            self._is_end_reported = True
            raise

    def close(self, *, end_run: bool = True) -> None:
        """Have the end marker certified, and disconnect. Without `end_run`, the stream can be reopened."""
        resources, self._resources = self._resources, None
        if resources is not None:
            with resources:
                if end_run and not self._is_end_reported:
                    self._driver.end_stream()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        with suppress(*[StreamEnded] if exception_type else []):  # it must not hide the block's exception
            self.close()


def open_stream(
    roster: str | Path,
    key: str | Path,
    *,
    rpc: str | None = None,
    state: str | Path | None = None,
    volatile: bool = False,
) -> Stream:
    """Connect to a consortium as its source, whose key file is `key`. A restart resumes from `state`.

    With `rpc`, the roster is verified against the chain. `volatile` is as in `node`.
    """
    with ExitStack() as resources:
        return Stream(_start_with_key_file(resources, roster, key, rpc, state, volatile), resources)


def feed(
    roster: str | Path,
    key: str | Path,
    input: Any,
    on_result: ResultCallback,
    *,
    overflow: Overflow = "block",
    rpc: str | None = None,
    state: str | Path | None = None,
    volatile: bool = False,
    is_ordered_to_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Submit the samples of `input`, which is as in `run`, and pass each verified result to `on_result`.

    The run ends after the last sample, or once `is_ordered_to_stop()`. After an exception it can be resumed.
    If samples arrive faster than rounds, `overflow` "block" submits all of them and "latest" only the newest.
    """
    with ExitStack() as resources:
        driver = _start_with_key_file(resources, roster, key, rpc, state, volatile)
        with closing(SampleQueue(driver.codec.read_input(input), overflow)) as queue:
            feed_samples(driver, queue, on_result, is_ordered_to_stop)
        driver.end_stream()


def feed_samples(
    driver: SourceDriver, queue: SampleQueue, on_result: ResultCallback, is_stop_requested: Callable[[], bool]
) -> None:
    """Return at the end of the input or of the run, or if a stop is requested."""
    resumed_time, repeated_row_count = driver.last_time, 0
    if result := driver.resume_stream():
        on_result(result)
    while not (driver.is_finished or is_stop_requested()):
        driver.wait_for_pace()  # first, so that "latest" selects a row only when it can be signed
        try:
            sample = queue.get_sample(INPUT_POLL_INTERVAL)
        except EOFError:
            if driver.last_time is None:
                raise InputError(EMPTY_INPUT_MESSAGE) from None
            return
        if sample is None:
            driver.process_events(0)
        elif resumed_time is not None and sample.t <= resumed_time:
            if not repeated_row_count:
                _logger.warning("resuming after t = %r: the rows up to that time are skipped", resumed_time)
            repeated_row_count += 1
        else:
            resumed_time = None
            try:
                driver.codec.check_interval(sample.t, driver.last_time)
            except InputError as error:
                _logger.warning("%s is skipped: %s", sample.location, error)
            else:
                on_result(driver.submit_sample(sample))


def _start_with_key_file(
    resources: ExitStack,
    roster: str | Path,
    key: str | Path,
    rpc: str | None,
    state: str | Path | None,
    is_volatile: bool,
) -> SourceDriver:
    consortium, key_path = DeployedConsortium(roster), Path(key)
    if not consortium.first_round.committee.stream:
        raise InputError(f"{consortium.config_path}: the scenario has no [stream], so the run takes no input")
    private_key = read_key(key_path)
    if find_key_name(consortium.first_round.keys, private_key.public) != SOURCE_NAME:
        raise InputError(f"the key in {key_path} is not that of the source, {SOURCE_NAME}")
    state_directory = consortium.get_state_directory(get_state_root(key_path, state), private_key.public)
    context = consortium.open_context(
        resources,
        private_key,
        state_directory,
        is_volatile=is_volatile,
        is_stop_requested=lambda: False,
        rpc=rpc,
        is_reachable=rpc is None or not state_directory.exists() or is_chain_reachable(rpc),
    )
    return SourceDriver(context)
