"""The main loop of a live worker: event loop -> driver -> journal -> worker."""

from collections.abc import Sequence
from contextlib import suppress

from dcm.consensus.record import verify_work_request
from dcm.consensus.succession import CommitteeTracker
from dcm.errors import ProtocolViolation
from dcm.live.committee_monitor import select_latest_committee
from dcm.live.node_context import NodeContext
from dcm.live.worker_journal import create_journaled_worker
from dcm.messages.envelope import MessageKind, SignedMessage
from dcm.messages.node import Action, Node
from dcm.network.driver import EventLoop


class WorkerDriver:
    """Handles the end of the run and the change of peers, and passes events to the journaled worker."""

    def __init__(self, context: NodeContext, worker: Node, group: int) -> None:
        self._context = context
        self._group = group
        self._committee_tracker = CommitteeTracker(context.first_round.committee)
        self._epoch_start_round: int | None = None
        """The first round of the committee that the transport has as its peers."""
        self._journaled_worker = create_journaled_worker(worker, context.storage, context.workload)
        self._channel = context.open_channel(worker)
        self._event_loop = EventLoop(self, self._channel, context.config.tick)
        self._is_finished = False
        self._answered_round: int | None = None

    def run(self) -> None:
        """Run until the final record is certified, or a stop is requested."""
        context = self._context
        self._update_peers()
        self._event_loop.perform_actions(self._journaled_worker.start())
        while not (self._is_finished or context.is_stop_requested()):
            self._answered_round = None
            self._event_loop.process_events(0.5)
            if self._answered_round is not None:
                context.prefetch_samples(self._answered_round)  # only now, so that no result waits for it
            self._update_peers()
            if context.committee_monitor.state.is_finished:  # the CLOSE was lost, or never sent
                return

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if message.kind in (MessageKind.CALL, MessageKind.CLOSE):
            with suppress(ProtocolViolation):
                committee = self._committee_tracker.follow_request(message)
                if message.kind is MessageKind.CLOSE:
                    record, _ = verify_work_request(committee, message.round, message.payload)
                    self._is_finished |= record.is_final
            if message.kind is MessageKind.CLOSE:
                return ()
        if actions := self._journaled_worker.receive(message):
            self._answered_round = message.round
        return actions

    def tick(self) -> Sequence[Action]:
        return self._journaled_worker.tick()

    def _update_peers(self) -> None:
        """Follow the committee, by the work requests or by the ledger, whichever is ahead."""
        context, transport = self._context, self._channel.transport
        committee = select_latest_committee(
            self._committee_tracker.committee, context.committee_monitor.state.committee
        )
        if committee.first_round == self._epoch_start_round:
            return
        self._epoch_start_round = committee.first_round
        peers = context.peer_directory.get_aggregators(committee)
        if context.workload.workers_are_peers:
            peers |= context.peer_directory.get_workers(context.first_round)
        transport.set_peers(peers)
        if (aggregator_name := committee.get_name(self._group)) in peers:
            transport.connect(aggregator_name)
