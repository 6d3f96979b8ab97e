"""The event loop of a live source: event loop -> driver -> journal -> source. It runs only during a call."""

import logging
import math
import time
from collections.abc import Sequence

from dcm.consensus.source import VerifiedRecord
from dcm.consensus.stream import StreamEnding
from dcm.live.aggregator_driver import STALL_WARNING_INTERVAL
from dcm.live.committee_monitor import select_latest_committee
from dcm.live.consortium_config import find_sample_codec
from dcm.live.node_context import NodeContext
from dcm.live.source_journal import JournaledSource
from dcm.messages.envelope import SignedMessage
from dcm.messages.node import Action, Publish, Send
from dcm.network.driver import EventLoop
from dcm.workload.streams import InputSample, SampleCodec, StreamResult

CONNECTION_POLL_INTERVAL = 0.01
FINAL_RECORD_GRACE_PERIOD = 2.0
"""Seconds that the source still waits for a record once the run appears to be finished."""

_logger = logging.getLogger("dcm")


class StreamEnded(Exception):
    """The run has ended before the source's end marker, so it takes no further sample."""


class SourceDriver:
    def __init__(self, context: NodeContext) -> None:
        codec = find_sample_codec(context.workload)
        assert codec
        self.codec: SampleCodec = codec
        self.is_waiting = False
        """Whether a call is waiting for a record."""
        self._context = context
        self._node = JournaledSource(context.first_round.committee, context.storage, codec.has_sample)
        self._source = self._node.source
        state = self._source.durable_state
        self.last_time = codec.read_time(state.payload) if state else None
        """The time of the last signed sample."""
        self._channel = context.open_channel(self._node)
        self._event_loop = EventLoop(self, self._channel, context.config.tick)
        self._aggregators: Sequence[str] = ()
        self._is_connected = False
        """Whether an aggregator has been reachable at any time."""
        self._timeout_time = math.inf
        """When `stream.timeout` expires, counted from the last record."""
        self._last_record: VerifiedRecord | None = None
        self._next_submission_time = 0.0
        self._update_peers()

    @property
    def is_finished(self) -> bool:
        return self._source.is_finished

    def resume_stream(self) -> StreamResult | None:
        """Return the result of the sample that was signed last, if this process has not returned it."""
        if self._source.is_ready or self._source.is_finished:
            return None
        self._wait_for_record(self._node.start())
        return self._get_result()

    def submit_sample(self, sample: InputSample) -> StreamResult:
        """The caller has checked `sample` against `last_time`. Raises StreamEnded."""
        self.resume_stream()
        self.wait_for_pace()
        if self.is_finished:
            raise StreamEnded(self._describe_end())
        self._next_submission_time = time.monotonic() + self._context.config.pace
        self.last_time = sample.t
        self._wait_for_record(self._node.submit_sample(sample.payload))
        if not (result := self._get_result()):
            raise StreamEnded(self._describe_end())
        return result

    def end_stream(self) -> None:
        """Have the end marker certified. Raises StreamEnded if the run has stopped instead."""
        self.resume_stream()
        if not self.is_finished:
            self._wait_for_record(self._node.end_stream())
        is_complete = self._last_record and self._last_record.ending is StreamEnding.COMPLETE
        if not (is_complete or self._has_all_rounds()):
            raise StreamEnded(self._describe_end())

    def wait_for_pace(self) -> None:
        while (delay := self._next_submission_time - time.monotonic()) > 0 and not self.is_finished:
            self.process_events(min(delay, 0.2))

    def process_events(self, timeout: float) -> None:
        if self._context.is_stop_requested():
            raise StreamEnded("the consortium has stopped")
        self._event_loop.process_events(timeout)
        self._update_peers()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        actions = self._node.receive(message)
        for action in actions:
            if isinstance(action, Publish) and isinstance(action.result, VerifiedRecord):
                self._last_record = action.result
                if (stream := self._source.committee.stream) and stream.timeout:
                    self._timeout_time = time.monotonic() + stream.timeout
        return actions

    def tick(self) -> Sequence[Action]:
        return self._address_actions(self._node.tick())

    def _address_actions(self, actions: Sequence[Action]) -> Sequence[Action]:
        """The ledger may know of a later committee than the source's records do."""
        return [
            Send(self._aggregators, action.message) if isinstance(action, Send) else action
            for action in actions
        ]

    def _wait_for_record(self, actions: Sequence[Action]) -> None:
        """Perform `actions` once an aggregator is connected, and wait for the record of their round."""
        source, start_time = self._source, time.monotonic()
        warning_time, last_running_time = start_time + STALL_WARNING_INTERVAL, start_time
        # ZeroMQ discards a final record that was still unread when its aggregator exited.
        is_overdue = start_time > self._timeout_time
        self.is_waiting = True
        try:
            while not (source.is_ready or source.is_finished):
                self._is_connected = self._is_connected or self._can_reach_aggregator()
                if self._is_connected and actions:
                    self._event_loop.perform_actions(self._address_actions(actions))
                    actions = ()
                self.process_events(CONNECTION_POLL_INTERVAL if actions else 0.2)
                now, end_reason = time.monotonic(), self._find_end_reason(is_overdue)
                if not end_reason:
                    last_running_time = now
                elif now > last_running_time + FINAL_RECORD_GRACE_PERIOD and not source.is_finished:
                    raise StreamEnded(end_reason)
                if now > warning_time:
                    warning_time, is_reachable = now + STALL_WARNING_INTERVAL, self._can_reach_aggregator()
                    cause = "has no certificate" if is_reachable else "waits for an aggregator to start"
                    _logger.warning("round %d %s", source.round_number, cause)
        finally:
            self.is_waiting = False

    def _can_reach_aggregator(self) -> bool:
        return any(map(self._channel.transport.can_send, self._aggregators))

    def _find_end_reason(self, is_overdue: bool) -> str | None:
        """Return why the run appears to be finished, although this node lacks its final record."""
        if self._context.committee_monitor.state.is_finished:
            return "the run is finished: the ledger has its final record"
        if is_overdue and not self._can_reach_aggregator():
            return (
                f"stream.timeout expired before the sample of round {self._source.round_number}, "
                "and no aggregator is reachable any more"
            )
        return None

    def _get_result(self) -> StreamResult | None:
        if not (verified := self._last_record) or verified.ending:
            return None
        return StreamResult.from_body(verified.record.round, verified.digest, verified.content)

    def _has_all_rounds(self) -> bool:
        return (
            self._get_result() is not None and self._source.round_number >= self._context.workload.round_count
        )

    def _describe_end(self) -> str:
        assert self._last_record
        if ending := self._last_record.ending:
            reason = ending.describe()
        elif self._has_all_rounds():
            reason = "it is the scenario's last round"
        else:
            reason = "its record is final, and an aggregator's run directory has the reason"
        return f"the stream ended in round {self._last_record.record.round}: {reason}"

    def _update_peers(self) -> None:
        context, transport = self._context, self._channel.transport
        committee = select_latest_committee(self._source.committee, context.committee_monitor.state.committee)
        if committee.names != self._aggregators:
            peers = context.peer_directory.get_aggregators(committee)
            transport.set_peers(peers)
            for name in peers:
                transport.connect(name)
            self._aggregators = committee.names
