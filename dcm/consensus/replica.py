"""PBFT for one round (Castro and Liskov, 1999), over opaque proposals.

    in view   on                                        the replica
    0         its own proposal (there is no leader)     sends PREPARE
    v > 0     a valid NEW-VIEW from the leader of v     sends PREPARE
    v         a quorum of PREPAREs equal to its own     is prepared, and sends COMMIT
    v         a timeout                                 sends VIEW-CHANGE for v + 1, with what it prepared
    v         f + 1 VIEW-CHANGEs beyond v               enters the highest view that f + 1 have reached
    v > 0     a quorum of VIEW-CHANGEs, as leader       sends NEW-VIEW: the highest prepared record, if any
    any       a quorum of COMMITs of one view           has the certificate

A replica votes once per phase and view, and never returns to an earlier view. A certified record was prepared
by a quorum, and every later quorum of VIEW-CHANGEs includes an honest member of that quorum, so no other
record can be proposed.
"""

from collections.abc import Callable, Iterable

from dcm.consensus.quorum import Certificate, Committee, VoteCounter
from dcm.consensus.record import Decision, Proposal, hash_record, verify_certified_record
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import Message, MessageKind, SignedMessage, VotePayload, decode_vote
from dcm.messages.serialization import Count, WireStruct, decode, encode


class ViewChange(WireStruct, frozen=True):
    view: Count
    prepared: Decision | None
    """The last proposal that the sender prepared, with its quorum of PREPAREs."""


class NewView(WireStruct, frozen=True):
    view: Count
    view_changes: tuple[bytes, ...]
    proposal: Proposal


class DurableReplicaState(WireStruct, frozen=True):
    """The state that must survive a restart. A replica that loses it can equivocate."""

    view: Count
    accepted: Proposal | None
    prepared: Decision | None
    has_sent_new_view: bool


def get_view_timeout(view: int) -> int:
    """Return the timeout in ticks. That of view 0 includes the wait for results and reports."""
    return 14 if view == 0 else 3 + 2 * view


def find_highest_prepared(view_changes: Iterable[ViewChange]) -> Proposal | None:
    prepared = [view_change.prepared for view_change in view_changes if view_change.prepared]
    return max(prepared, key=lambda decision: decision.certificate.vote.view).proposal if prepared else None


class Replica:
    """One aggregator's PBFT state in one round.

    `broadcast(message)` sends to every aggregator, including this one. `build_proposal()` returns None if
    there are too few reports. `validate_proposal(proposal, is_new)` raises ProtocolViolation; a proposal
    that is not new has a PREPARE certificate.
    """

    def __init__(
        self,
        committee: Committee,
        name: str,
        round_number: int,
        broadcast: Callable[[Message], None],
        build_proposal: Callable[[], Proposal | None],
        validate_proposal: Callable[[Proposal, bool], None],
    ) -> None:
        self._committee = committee
        self._name = name
        self._round_number = round_number
        self._broadcast = broadcast
        self._build_proposal = build_proposal
        self._validate_proposal = validate_proposal

        self.view = 0
        self.accepted: Proposal | None = None
        """The proposal for which this replica sent PREPARE in the current view."""
        self.prepared: Decision | None = None
        self.certificate: Certificate | None = None
        self._last_accepted: Proposal | None = None
        self._has_sent_new_view = False
        self._ticks_in_view = 0
        self._prepares = VoteCounter(committee.quorum_size)
        self._commits = VoteCounter(committee.quorum_size)
        self._view_changes: dict[str, tuple[ViewChange, bytes]] = {}
        """By sender, its VIEW-CHANGE with the highest view, decoded and raw."""

    @property
    def decision(self) -> Decision | None:
        """The round's decision, once the replica has both the certificate and the certified proposal."""
        certificate, proposal = self.certificate, self._last_accepted
        if certificate and proposal and hash_record(proposal.record) == certificate.vote.digest:
            return Decision(proposal, certificate)
        return None

    @property
    def durable_state(self) -> DurableReplicaState:
        return DurableReplicaState(self.view, self.accepted, self.prepared, self._has_sent_new_view)

    def restore_state(self, state: DurableReplicaState) -> None:
        self.view, self.prepared = state.view, state.prepared
        self.accepted = self._last_accepted = state.accepted
        self._has_sent_new_view = state.has_sent_new_view

    def start_proposal(self) -> None:
        """Propose a record if the view allows it. Call this once no further report is awaited."""
        if self.view == 0 and self.accepted is None and (proposal := self._build_proposal()):
            self._accept_proposal(proposal)
        self._send_new_view_if_leader()

    def tick(self) -> None:
        # In a view that no quorum has reached, the timer is paused, so that the replica does not run ahead.
        if (
            self.view == 0
            or self.accepted
            or len(self._get_requested_views(self.view)) >= self._committee.quorum_size
        ):
            self._ticks_in_view += 1
            if self._ticks_in_view >= get_view_timeout(self.view):
                self._change_view(self.view + 1)
        self._send_new_view_if_leader()

    def receive(self, message: SignedMessage) -> None:
        """Process an aggregator's message of this round. Raises ProtocolViolation if it is invalid."""
        match message.kind:
            case MessageKind.PREPARE:
                self._on_prepare(message)
            case MessageKind.COMMIT:
                vote = decode_vote(message.payload)
                if self._commits.add_vote(message.sender, vote, message.signature) and not self.certificate:
                    self.certificate = self._commits.build_certificate(vote)
            case MessageKind.VIEW_CHANGE:
                self._on_view_change(message)
            case MessageKind.NEW_VIEW:
                self._on_new_view(message)

    def _send_message(self, kind: MessageKind, payload: WireStruct) -> None:
        self._broadcast(Message(kind, self._round_number, self._name, encode(payload)))

    def _accept_proposal(self, proposal: Proposal) -> None:
        self.accepted = self._last_accepted = proposal
        self._send_message(MessageKind.PREPARE, VotePayload(self.view, hash_record(proposal.record)))
        self._commit_if_prepared()

    def _on_prepare(self, message: SignedMessage) -> None:
        vote = decode_vote(message.payload)
        if not self._prepares.add_vote(message.sender, vote, message.signature) or vote.view != self.view:
            return
        self._commit_if_prepared()
        if self.view == 0 and not (self.accepted and hash_record(self.accepted.record) == vote.digest):
            max_dissenting_votes = len(self._committee.names) - self._committee.quorum_size
            if self._prepares.count_dissenting_votes(0) > max_dissenting_votes:  # no quorum is possible
                self._change_view(1)

    def _commit_if_prepared(self) -> None:
        if not self.accepted or (self.prepared and self.prepared.certificate.vote.view == self.view):
            return
        vote = VotePayload(self.view, hash_record(self.accepted.record))
        if certificate := self._prepares.build_certificate(vote):
            self.prepared = Decision(self.accepted, certificate)
            self._send_message(MessageKind.COMMIT, vote)

    def _enter_view(self, view: int) -> None:
        self.view, self.accepted, self._has_sent_new_view, self._ticks_in_view = view, None, False, 0

    def _change_view(self, view: int) -> None:
        self._enter_view(view)
        self._send_message(MessageKind.VIEW_CHANGE, ViewChange(view, self.prepared))

    def _get_requested_views(self, min_view: int) -> list[int]:
        """Return the view of each stored VIEW-CHANGE from `min_view` on, in descending order."""
        views = (view_change.view for view_change, _ in self._view_changes.values())
        return sorted((view for view in views if view >= min_view), reverse=True)

    def _verify_view_change(self, message: SignedMessage) -> ViewChange:
        if message.kind is not MessageKind.VIEW_CHANGE or message.round != self._round_number:
            detail = f"the message is not a VIEW-CHANGE of round {self._round_number}"
            raise ProtocolViolation("view change", detail, message.sender)
        view_change = decode(message.payload, ViewChange)
        if view_change.prepared:
            proposal, certificate = view_change.prepared.proposal, view_change.prepared.certificate
            if certificate.vote.view >= view_change.view:
                detail = f"prepared view {certificate.vote.view} is not below new view {view_change.view}"
                raise ProtocolViolation("view change", detail, message.sender)
            verify_certified_record(
                self._committee, proposal.record, certificate, MessageKind.PREPARE, self._round_number
            )
            self._validate_proposal(proposal, False)
        return view_change

    def _on_view_change(self, message: SignedMessage) -> None:
        previous = self._view_changes.get(message.sender)
        if previous and previous[0].view >= decode(message.payload, ViewChange).view:
            return
        self._view_changes[message.sender] = (self._verify_view_change(message), message.raw)
        higher_views = self._get_requested_views(self.view + 1)
        if len(higher_views) > self._committee.max_faulty:
            self._change_view(higher_views[self._committee.max_faulty])
        self._send_new_view_if_leader()

    def _send_new_view_if_leader(self) -> None:
        committee, view = self._committee, self.view
        if (
            view == 0
            or self._has_sent_new_view
            or committee.get_leader(self._round_number, view) != self._name
        ):
            return
        quorum = [entry for entry in self._view_changes.values() if entry[0].view == view]
        if len(quorum) < committee.quorum_size:
            return
        view_changes, raw_view_changes = zip(*quorum[: committee.quorum_size], strict=True)
        if proposal := find_highest_prepared(view_changes) or self._build_proposal():
            self._has_sent_new_view = True
            self._send_message(MessageKind.NEW_VIEW, NewView(view, raw_view_changes, proposal))

    def _on_new_view(self, message: SignedMessage) -> None:
        committee, leader, new_view = self._committee, message.sender, decode(message.payload, NewView)
        view = new_view.view
        if view == 0 or view < self.view or (view == self.view and self.accepted):
            return
        if leader != committee.get_leader(self._round_number, view):
            raise ProtocolViolation("new view", f"{leader} does not lead view {view}", leader)
        nested_messages = [
            committee.codec.verify_message(raw, committee.keys)
            for raw in new_view.view_changes[: committee.quorum_size]
        ]
        view_changes = [self._verify_view_change(nested) for nested in nested_messages]
        sender_count = len({nested.sender for nested in nested_messages})
        if sender_count < committee.quorum_size or any(change.view != view for change in view_changes):
            detail = f"{leader} lacks a quorum of VIEW-CHANGEs for view {view}"
            raise ProtocolViolation("new view", detail, leader)
        prepared = find_highest_prepared(view_changes)
        if prepared and prepared.record != new_view.proposal.record:
            raise ProtocolViolation("new view", f"{leader} dropped the highest prepared record", leader)
        self._validate_proposal(new_view.proposal, prepared is None)
        self._enter_view(view)
        self._accept_proposal(new_view.proposal)
