"""The main loop of a live aggregator: event loop -> pacer -> journal -> aggregator, beside a submitter."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial

from dcm.consensus.stream import SOURCE_NAME
from dcm.live.aggregator_journal import JournaledAggregator
from dcm.live.approvals import ApprovalReader
from dcm.live.committee_monitor import select_latest_committee
from dcm.live.deposit_monitor import DepositMonitor
from dcm.live.latency_log import LATENCY_FILE, append_latency
from dcm.live.ledger_submitter import LedgerSubmitter
from dcm.live.node_context import NodeContext
from dcm.live.round_pacer import RoundPacer
from dcm.messages.envelope import SignedMessage
from dcm.network.driver import EventLoop
from dcm.runs.ledger import LedgerConnection
from dcm.runs.recorder import ProgressCallback

STARTUP_TIMEOUT = 120.0
"""Seconds that a new run waits for all nodes to connect."""
SHUTDOWN_TIMEOUT = 10.0
"""Seconds for which the final record is served to peers that have not acknowledged it."""
SOURCE_RETRY_PERIOD = 1.0
"""The minimum number of seconds for which a stream's final record is served."""
STALL_WARNING_INTERVAL = 30.0
"""Seconds without a certified round after which a warning is logged."""
MAX_STARTUP_MESSAGES = 256
"""The number of messages that are buffered until the aggregator starts."""

_logger = logging.getLogger("dcm")


class AggregatorDriver:
    def __init__(self, context: NodeContext, name: str) -> None:
        node = JournaledAggregator(
            name, context.first_round, context.storage, context.workload.get_attacks, context.config.tick
        )
        self.evidence = node.evidence
        self._context = context
        self._is_restart = node.has_stored_state
        self._aggregator = node.aggregator
        self._group = node.aggregator.collector.group
        self._approval_reader = ApprovalReader(context.storage.path)
        self._peer_sources: object = None
        self._channel = context.open_channel(node)
        latency_file = context.storage.open_file(LATENCY_FILE)
        self._pacer = RoundPacer(
            node,
            0 if context.first_round.committee.stream else context.config.pace,  # the source paces a stream
            partial(append_latency, latency_file),
            is_waiting_for_sample=lambda: node.aggregator.is_waiting_for_sample,
        )
        self._event_loop = EventLoop(self._pacer, self._channel, context.config.tick)
        self._submitter = context.ledger and self._create_submitter(context.ledger)
        self._last_warning_time = 0.0

    @property
    def retirement_round(self) -> int | None:
        """The round whose record replaced this aggregator, by its own records or by the ledger."""
        committee = select_latest_committee(
            self._aggregator.committee, self._context.committee_monitor.state.committee
        )
        return committee.retirement_rounds.get(self._aggregator.name)

    def run(self, progress: ProgressCallback | None) -> bool:
        """Run up to the final record. Return False if a stop was requested, or this node retired, earlier."""
        context, aggregator = self._context, self._aggregator
        aggregator.approvals = self._approval_reader.get_approvals(aggregator.round.number)
        self._update_peers()
        self._start_aggregator()
        if self._submitter:
            self._queue_faults()
            self._submitter.start()
            context.resources.callback(self._submitter.request_stop)

        reported_round_count = -1
        while not aggregator.round.computation.is_finished and self.retirement_round is None:
            if context.is_stop_requested():
                return False
            self._process_events(0.2)
            self._forward_registration()
            aggregator.approvals = self._approval_reader.get_approvals(aggregator.round.number)
            if reported_round_count != len(self.evidence):
                reported_round_count = len(self.evidence)
                self._queue_faults()
                context.prefetch_samples(self._aggregator.round.number)
                if progress:
                    progress(reported_round_count, context.workload.round_count)
            self._check_for_stall()
        self._serve_final_record()
        return self.retirement_round is None

    def _queue_faults(self) -> None:
        if ledger := self._context.ledger:
            ledger.add_faults(self._aggregator.round.faults, self._aggregator.round.committee)

    def _create_submitter(self, ledger: LedgerConnection) -> LedgerSubmitter:
        deposit_monitor = None
        if stake := self._context.genesis_config.stake_terms:
            deposit_monitor = DepositMonitor(ledger.client, self._context.first_round, self._group, stake)
            self._aggregator.collector.is_backed = deposit_monitor.is_backed
        return LedgerSubmitter(ledger, self._group, self.evidence, deposit_monitor)

    def _process_events(self, timeout: float) -> None:
        self._event_loop.process_events(self._pacer.limit_timeout(timeout))
        self._update_peers()
        self._event_loop.perform_actions(self._pacer.release_due_actions())

    def _start_aggregator(self) -> None:
        early_messages: deque[SignedMessage] = deque(maxlen=MAX_STARTUP_MESSAGES)
        peers, transport = self._aggregator.peers, self._channel.transport
        deadline = time.monotonic() + STARTUP_TIMEOUT

        def wait_for_connections(names: Collection[str]) -> None:
            while not all(map(transport.has_connected, names)):
                if time.monotonic() >= deadline or self._context.is_stop_requested():
                    return
                early_messages.extend(
                    message
                    for message in self._channel.receive(0.05)
                    if message.sender in (*peers, SOURCE_NAME)
                )

        if not (self._is_restart or self._context.committee_monitor.state.committee.previous):
            # Each aggregator connects to its peers after its own workers have connected to it, so the
            # peers' connections imply that all nodes are up.
            wait_for_connections(self._context.first_round.roster.active.get(self._group, ()))
            for peer in peers:
                transport.connect(peer)
            wait_for_connections(peers)
        self._event_loop.perform_actions(self._pacer.start())
        for message in early_messages:
            self._event_loop.perform_actions(self._pacer.receive(message))

    def _update_peers(self) -> None:
        """The peers are the workers, the source, this round's committee, and the ledger's if it is later."""
        current_round, directory = self._aggregator.round, self._context.peer_directory
        committee, ledger_committee = current_round.committee, self._context.committee_monitor.state.committee
        # A retired aggregator stays until the next committee has certified a round: it may be the only one
        # with the certificate of its own replacement.
        epochs = {committee.find_epoch(current_round.number - 1), committee}
        if ledger_committee.previous and ledger_committee.first_round > committee.first_round:
            epochs |= {ledger_committee.previous, ledger_committee}
        if (epochs, current_round.roster.active) == self._peer_sources:
            return
        self._peer_sources = epochs, current_round.roster.active
        peers = directory.get_workers(current_round) | directory.get_source(current_round)
        for epoch in epochs:
            peers |= directory.get_aggregators(epoch)
            self._aggregator.add_contacts(epoch.keys)
        self._channel.transport.set_peers(peers)

    def _forward_registration(self) -> None:
        if self._submitter and self._submitter.registrations and not self._aggregator.collector.is_full:
            self._aggregator.add_registration(self._submitter.registrations.popleft())

    def _check_for_stall(self) -> None:
        now = time.monotonic()
        if now <= max(self._pacer.round_start_time, self._last_warning_time) + STALL_WARNING_INTERVAL:
            return
        if self._submitter and self._submitter.is_missing_final_record:
            raise ConnectionError(
                f"the run has finished, and no peer is left to send {self._aggregator.name} the rounds from "
                f"{self._aggregator.round.number} on: restart it together with another aggregator"
            )
        self._last_warning_time = now
        if not self._aggregator.is_waiting_for_sample:
            _logger.warning("%s", self._aggregator.describe_quorum_failure())

    def _serve_final_record(self) -> None:
        """Answer peers until they have acknowledged the final record, and the ledger has it or times out."""
        if self._aggregator.is_retired and len(self._aggregator.committee.names) == 1:
            self._process_events_until(self._has_successor_caught_up)  # no other node has the records
            return
        start_time = time.monotonic()
        if self._aggregator.committee.stream:  # the source acknowledges nothing, but may repeat its sample
            self._process_events_until(lambda: time.monotonic() >= start_time + SOURCE_RETRY_PERIOD)
        deadline = start_time + SHUTDOWN_TIMEOUT
        self._process_events_until(lambda: self._aggregator.is_acknowledged or time.monotonic() >= deadline)
        if submitter := self._submitter:
            self._process_events_until(submitter.is_settled)
            submitter.request_stop()
            submitter.join()

    def _has_successor_caught_up(self) -> bool:
        ledger_round_count = self._submitter.ledger_round_count if self._submitter else 0
        return self._aggregator.is_acknowledged or ledger_round_count > len(self.evidence)

    def _process_events_until(self, condition: Callable[[], bool]) -> None:
        while not (condition() or self._context.is_stop_requested()):
            self._process_events(0.05)
