"""Workers with a write-ahead journal, and their recovery after a restart. They use no socket or clock."""

from collections.abc import Sequence

from dcm.live.node_storage import NodeStorage
from dcm.messages.envelope import MessageKind, SignedMessage, decode_unverified
from dcm.messages.node import Action, Node
from dcm.workload.private_data import SiteNode
from dcm.workload.protocols import Workload

_TICK_FRAME = b"tick"


class JournaledStatelessWorker:
    """Journals the rounds that it answers, and after a restart answers only later ones.

    A second result that differed in the last bit would count as equivocation, and silence the worker.
    """

    def __init__(self, worker: Node, storage: NodeStorage) -> None:
        self._worker = worker
        self._storage = storage
        self._journal = storage.open_journal()
        self._last_round_before_restart = -1
        if self._journal:
            self._last_round_before_restart = int.from_bytes(self._journal.read_frame(len(self._journal) - 1))
        self._last_journaled_round = self._last_round_before_restart

    def start(self) -> Sequence[Action]:
        self._worker.start()
        return ()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if message.round <= self._last_round_before_restart:
            return ()
        actions = self._worker.receive(message)
        if actions and message.round > self._last_journaled_round:
            self._last_journaled_round = message.round
            self._journal.append(message.round.to_bytes(8))
            self._storage.sync_log(self._journal)
        return actions

    def tick(self) -> Sequence[Action]:
        return self._worker.tick()


class JournaledStatefulWorker:
    """Journals every message and tick, and after a restart replays them to rebuild the worker's state."""

    def __init__(self, worker: Node, storage: NodeStorage, round_count: int) -> None:
        self._worker = worker
        self._storage = storage
        self._round_count = round_count
        self._journal = storage.open_journal()
        self._latest_messages: dict[tuple[str, MessageKind], SignedMessage] = {}

    def start(self) -> Sequence[Action]:
        self._worker.start()
        for frame in self._journal:
            if frame == _TICK_FRAME:
                self._worker.tick()
            else:
                message = decode_unverified(frame)
                self._latest_messages[message.sender, message.kind] = message
                self._worker.receive(message)
        return self.tick() if self._journal else ()  # a pending timer was lost in the restart

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        # Accepting one message for each sender, kind and round bounds the size of the journal.
        latest = self._latest_messages.get((message.sender, message.kind))
        if message.round < self._round_count and (not latest or message.round > latest.round):
            self._latest_messages[message.sender, message.kind] = message
            self._journal.append(message.raw)
        elif not (latest and message.kind is MessageKind.CALL and message[:4] == latest[:4]):
            return ()  # a retransmitted CALL passes without a frame, since it changes no state
        return self._sync_before_sending(self._worker.receive(message))

    def tick(self) -> Sequence[Action]:
        self._journal.append(_TICK_FRAME)
        return self._sync_before_sending(self._worker.tick())

    def _sync_before_sending(self, actions: Sequence[Action]) -> Sequence[Action]:
        if actions:
            self._storage.sync_log(self._journal)
        return actions


class JournaledSite:
    """Journals a site's commitment and its last answered iteration. It may repeat a reply after a restart."""

    def __init__(self, site: SiteNode, storage: NodeStorage) -> None:
        self._site = site
        self._storage = storage
        self._journal = storage.open_journal()
        self._stored_state = self._journal.read_frame(len(self._journal) - 1) if self._journal else None
        if self._stored_state is not None:
            site.restore_state(self._stored_state)

    def start(self) -> Sequence[Action]:
        return self._persist_state(self._site.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        return self._persist_state(self._site.receive(message))

    def tick(self) -> Sequence[Action]:
        return self._persist_state(self._site.tick())

    def _persist_state(self, actions: Sequence[Action]) -> Sequence[Action]:
        if actions and (state := self._site.durable_state) != self._stored_state:
            self._journal.append(state)
            self._storage.sync_log(self._journal)
            self._stored_state = state
        return actions


def create_journaled_worker(
    worker: Node, storage: NodeStorage, workload: Workload
) -> JournaledSite | JournaledStatefulWorker | JournaledStatelessWorker:
    if isinstance(worker, SiteNode):
        return JournaledSite(worker, storage)
    if workload.workers_are_peers:
        return JournaledStatefulWorker(worker, storage, workload.round_count)
    return JournaledStatelessWorker(worker, storage)
