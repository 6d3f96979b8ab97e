"""The simulator's driver of a stream's source, with the faults in `network.source_faults`."""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from dcm.consensus.node_names import get_founder_name, name_founding_aggregators
from dcm.consensus.quorum import Committee
from dcm.consensus.source import Source
from dcm.consensus.stream import END_MARKER, SOURCE_NAME
from dcm.errors import InputError
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Send, SetTimer
from dcm.network.settings import SourceFaultSettings
from dcm.simulation.recorded_stream import RecordedStream
from dcm.workload.protocols import Workload, get_stream_input
from dcm.workload.scenario import Scenario, check_nodes


class SourceInput(NamedTuple):
    samples: Iterator[bytes]
    faults: Sequence[SourceFaultSettings]


def open_source_input(
    scenario: Scenario, workload: Workload, input: Any, resources: ExitStack
) -> SourceInput | None:
    """Return None if the scenario has no stream. Raises InputError unless `input` suits the scenario."""
    origin, stream = scenario.origin, get_stream_input(workload)
    faults: Sequence[SourceFaultSettings] = scenario.network.source_faults
    if stream is None:
        if not (input is None or isinstance(input, RecordedStream)):
            raise InputError(f"{origin} has no [stream] table, so it takes no --input")
        if faults:
            raise InputError(f"{origin}: network.source_faults needs a [stream] table")
        return None
    if input is None:
        raise InputError(
            f"{origin} has a [stream] table, so it needs samples: "
            "use dcm run --input FILE, or the argument input of dcm.run"
        )
    aggregators = name_founding_aggregators(len(workload.capacity))
    for number, fault in enumerate(faults, 1):
        check_nodes(f"{origin}: network.source_faults.{number}.side", fault.side, aggregators)
    if isinstance(input, RecordedStream):
        samples, faults = input.read_samples(), input.get_source_faults(faults)
    else:
        samples = stream.read_samples(input)
    if isinstance(samples, Generator):
        resources.callback(samples.close)
    return SourceInput(samples, faults)


class SimulatedSource:
    """Submits each sample as soon as the previous round is certified, and then the end marker."""

    name = SOURCE_NAME

    def __init__(self, committee: Committee, source_input: SourceInput, tick_seconds: float) -> None:
        self._committee = committee
        self._samples = source_input.samples
        self._faults = {fault.round: fault for fault in source_input.faults}
        self._tick_seconds = tick_seconds
        self._source = Source(committee)
        self._payload = END_MARKER
        self._is_paused = False
        """Whether it ignores messages, until its timer fires."""

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._source.keys

    def start(self) -> Sequence[Action]:
        return self._submit_next_sample()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if self._is_paused or not self._source.receive(message) or self._source.is_finished:
            return ()
        return self._submit_next_sample()

    def tick(self) -> Sequence[Action]:
        fault = self._faults.get(self._source.round_number)
        if fault and fault.kind == "silent":
            return ()
        self._is_paused = False
        return self._equivocate(self._source.tick())

    def _submit_next_sample(self) -> Sequence[Action]:
        source, fault = self._source, self._faults.get(self._source.round_number)
        self._payload = payload = next(self._samples, END_MARKER)
        if fault and fault.kind == "equivocate":
            # The altered payload is never the end marker, so the node accepts a record with either one.
            return self._equivocate(source.submit_sample(_alter_payload(payload)))
        actions = source.submit_sample(payload) if payload else source.end_stream()
        if not fault:
            return actions
        self._is_paused = True
        if fault.kind == "restart":
            self._source = Source(self._committee, source.durable_state)
        sent = [_select_side(action, fault.side) for action in actions if isinstance(action, Send)]
        return [*sent, SetTimer(max(math.ceil(fault.duration / self._tick_seconds), 1))]

    def _equivocate(self, actions: Sequence[Action]) -> Sequence[Action]:
        """In a round with that fault, send the altered payload to its side, and the input's to the others."""
        fault = self._faults.get(self._source.round_number)
        if not (actions and fault and fault.kind == "equivocate"):
            return actions
        send, *timers = actions
        assert isinstance(send, Send)
        altered_send = _select_side(send, fault.side)
        others = [name for name in send.to if name not in altered_send.to]
        return [altered_send, Send(others, send.message._replace(payload=self._payload)), *timers]


def _alter_payload(payload: bytes) -> bytes:
    """Change the last float64 of a sample by at most 1/16 of its value. The end marker becomes one byte."""
    altered = bytearray(payload or b"\0")
    altered[-min(len(altered), 2)] ^= 1
    return bytes(altered)


def _select_side(send: Send, side: Sequence[str]) -> Send:
    """A name in `side` also stands for its successors."""
    return Send([name for name in send.to if get_founder_name(name) in side], send.message)
