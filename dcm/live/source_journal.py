"""A source with a write-ahead journal, and its recovery after a restart. It uses no socket or clock."""

from collections.abc import Mapping, Sequence

from dcm.consensus.quorum import Committee
from dcm.consensus.source import DurableSourceState, SampleMatcher, Source
from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError
from dcm.live.node_storage import JOURNAL_FILE, NodeStorage
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action
from dcm.messages.serialization import decode, encode

ROUNDS_PER_JOURNAL = 100
"""Two journals alternate, so that one can be truncated while the other has the last signed sample."""

_JOURNAL_FILES = (JOURNAL_FILE, "journal-2.bin")
_FINISHED_FILE = "finished"
"""It exists once the source has verified the final record, which no aggregator serves for long."""


class JournaledSource:
    """A node that resumes from `storage`, and returns no sample to sign before it is stored."""

    name = SOURCE_NAME

    def __init__(self, committee: Committee, storage: NodeStorage, has_sample: SampleMatcher) -> None:
        if (storage.path / _FINISHED_FILE).exists():
            raise InputError("this stream has ended: a new run needs a new consortium")
        self._storage = storage
        self._journals = [storage.open_journal(file_name) for file_name in _JOURNAL_FILES]
        states = [decode(log.read_frame(len(log) - 1), DurableSourceState) for log in self._journals if log]
        self._stored_state = max(states, key=lambda state: state.round_number, default=None)
        self.source = Source(committee, self._stored_state, has_sample)

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self.source.keys

    def start(self) -> Sequence[Action]:
        return self._persist_state(self.source.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        return self._persist_state(self.source.receive(message))

    def tick(self) -> Sequence[Action]:
        return self._persist_state(self.source.tick())

    def submit_sample(self, payload: bytes) -> Sequence[Action]:
        return self._persist_state(self.source.submit_sample(payload))

    def end_stream(self) -> Sequence[Action]:
        return self._persist_state(self.source.end_stream())

    def _persist_state(self, actions: Sequence[Action]) -> Sequence[Action]:
        if (state := self.source.durable_state) and state is not self._stored_state:
            block_number, offset = divmod(state.round_number, ROUNDS_PER_JOURNAL)
            journal = self._journals[block_number % 2]
            if not offset:
                journal.clear()
            journal.append(encode(state))
            self._storage.sync_log(journal)
            self._stored_state = state
        if self.source.is_finished:
            (self._storage.path / _FINISHED_FILE).touch()
        return actions
