"""Reading a stream's input on a thread, so that the source serves its connections while no row arrives."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue, ShutDown
from typing import Literal

from dcm.errors import InputError, describe_unknown_name
from dcm.workload.streams import InputSample

type Overflow = Literal["block", "latest"]

OVERFLOW_POLICIES = ("block", "latest")
EMPTY_INPUT_MESSAGE = "the input has no usable row"
HEADER_TIMEOUT = 0.2
"""Seconds for which `check_header` waits for the first row."""


class SampleQueue:
    """Holds the next one of `samples`. With "latest", a newer one replaces it.

    With "block", nothing is read ahead, so a generator may compute a sample from the previous result.
    """

    def __init__(self, samples: Iterator[InputSample], overflow: Overflow) -> None:
        if overflow not in OVERFLOW_POLICIES:
            raise InputError(describe_unknown_name("overflow", overflow, OVERFLOW_POLICIES))
        self._queue: Queue[InputSample] = Queue(1)
        self._error: BaseException | None = None
        self._header_read = threading.Event()
        self._read_permitted = threading.Event()
        self._is_sample_taken = False
        arguments = samples, overflow
        threading.Thread(target=self._read_samples, args=arguments, name="dcm-input", daemon=True).start()

    def check_header(self) -> None:
        """Raise the error of an input that is available, and fails or ends before its first sample."""
        if self._header_read.wait(HEADER_TIMEOUT) and self._queue.is_shutdown and self._queue.empty():
            raise self._error or InputError(EMPTY_INPUT_MESSAGE)

    def get_sample(self, timeout: float) -> InputSample | None:
        """Return None after `timeout` seconds. Raises EOFError at the end of the input, or its read error."""
        if self._is_sample_taken:
            self._is_sample_taken = False
            self._read_permitted.set()
        try:
            sample = self._queue.get(timeout=timeout)
        except Empty:
            return None
        except ShutDown:
            raise self._error or EOFError from None
        self._is_sample_taken = True
        return sample

    def close(self) -> None:
        self._queue.shutdown(immediate=True)
        self._read_permitted.set()

    def _read_samples(self, samples: Iterator[InputSample], overflow: Overflow) -> None:
        try:
            for sample in samples:
                if overflow == "latest":
                    with suppress(Empty):
                        self._queue.get_nowait()
                self._queue.put(sample)
                self._header_read.set()
                if overflow == "block":
                    self._read_permitted.wait()
                    self._read_permitted.clear()
        except BaseException as error:  # the consumer raises it
            self._error = error
        finally:
            self._queue.shutdown()
            self._header_read.set()
