"""An aggregator with a write-ahead journal, and its recovery after a restart. It uses no socket or clock."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from dcm.consensus.aggregator import CertifiedRound, DurableRoundState
from dcm.consensus.attacks import ScheduledAttack, apply_attacks
from dcm.consensus.round import Round
from dcm.consensus.stream_aggregator import create_aggregator
from dcm.errors import ProtocolViolation
from dcm.live.node_storage import EVIDENCE_FILE, NodeStorage, convert_state_errors
from dcm.messages.envelope import MessageKind, SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Publish, Send
from dcm.messages.serialization import decode, encode
from dcm.runs.evidence import EvidenceLog, EvidenceReader
from dcm.runs.replay import replay_rounds

MAX_JOURNAL_FRAMES = 200
"""A longer journal is truncated after a round. Only its last frame is needed, but truncation is slow."""

_BINDING_KINDS = frozenset(
    {
        MessageKind.REPORT,
        MessageKind.PREPARE,
        MessageKind.COMMIT,
        MessageKind.VIEW_CHANGE,
        MessageKind.NEW_VIEW,
    }
)
"""The messages that an aggregator must not contradict after a restart."""


def get_certified_rounds(actions: Sequence[Action]) -> list[CertifiedRound]:
    return [
        action.result
        for action in actions
        if isinstance(action, Publish) and isinstance(action.result, CertifiedRound)
    ]


def _replay_evidence(frames: Iterable[bytes], current_round: Round) -> CertifiedRound | None:
    """Return the last round. The signatures that no digest in a record covers are verified again."""
    certified_round = None
    for certified_round in replay_rounds(frames, current_round, is_trusted=True):
        current_round.verify_decision(certified_round.decision)
        committee = current_round.committee
        for report in certified_round.decision.proposal.reports:
            committee.codec.verify_message(report, committee.keys)
        current_round = certified_round.result.next_round
    return certified_round


class JournaledAggregator:
    """A node that resumes from `storage`, and returns no action before the state behind it is stored."""

    def __init__(
        self,
        name: str,
        first_round: Round,
        storage: NodeStorage,
        get_attacks: Callable[[str], Sequence[ScheduledAttack]],
        tick_seconds: float | None = None,
    ) -> None:
        self.name = name
        self._storage = storage
        self._journal = storage.open_journal()
        self._stored_state: DurableRoundState | None = None
        if self._journal:
            self._stored_state = decode(self._journal.read_frame(len(self._journal) - 1), DurableRoundState)
        evidence_file = storage.open_file(EVIDENCE_FILE)
        with convert_state_errors(storage.path / EVIDENCE_FILE):
            last_certified = _replay_evidence(EvidenceReader(evidence_file).read_frames(), first_round)
            current_round = last_certified.result.next_round if last_certified else first_round
            if self._stored_state and self._stored_state.round_number > current_round.number:
                detail = (
                    f"it has {current_round.number} rounds, and {name} has signed messages of round "
                    f"{self._stored_state.round_number}"
                )
                raise ProtocolViolation("order", detail)
        self.evidence = EvidenceLog(evidence_file)  # only now, since it truncates a partial frame
        self.aggregator = create_aggregator(
            name, current_round, self.evidence.read_decision, last_certified, self._stored_state, tick_seconds
        )
        self._node = apply_attacks(self.aggregator, get_attacks)

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._node.keys

    @property
    def has_stored_state(self) -> bool:
        return bool(self.evidence or self._journal)

    def start(self) -> Sequence[Action]:
        return self._persist_state(self._node.start())

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        return self._persist_state(self._node.receive(message))

    def tick(self) -> Sequence[Action]:
        return self._persist_state(self._node.tick())

    def _persist_state(self, actions: Sequence[Action]) -> Sequence[Action]:
        """Store the state on which `actions` depend, and return them."""
        if certified_rounds := get_certified_rounds(actions):
            self._append_evidence(certified_rounds)
        if any(isinstance(action, Send) and action.message.kind in _BINDING_KINDS for action in actions):
            self._append_round_state()
        return actions

    def _append_evidence(self, certified_rounds: Sequence[CertifiedRound]) -> None:
        for certified_round in certified_rounds:
            self.evidence.append_round(certified_round)
        self._storage.sync_log(self.evidence)
        # Only after the sync: a round's journal frames are binding until its decision is durable.
        if len(self._journal) > MAX_JOURNAL_FRAMES:
            self._journal.clear()

    def _append_round_state(self) -> None:
        if (state := self.aggregator.durable_state) != self._stored_state:
            self._journal.append(encode(state))
            self._storage.sync_log(self._journal)
            self._stored_state = state
