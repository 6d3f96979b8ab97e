"""The site node: it commits to its file, and then answers each certified request with its masked sums."""

import hashlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dcm.consensus.quorum import Committee
from dcm.consensus.record import verify_work_request
from dcm.consensus.succession import CommitteeTracker
from dcm.errors import InputError, ProtocolViolation
from dcm.federated.contribution import Contributor, SiteData, create_commitment, hash_request
from dcm.federated.messages import Commitment, SumRequest
from dcm.federated.settings import SiteDataSettings
from dcm.messages.envelope import Message, MessageKind, SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Send
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import WireStruct, decode, encode


class _DurableState(WireStruct, frozen=True):
    commitment: bytes
    rows_digest: bytes
    """Of the parsed rows. Another version could read the same file differently, and then reuse a mask."""
    iteration: int = -1
    request_digest: bytes = b""
    """The only request that the site answers in `iteration`."""


class Site:
    """`site_keys` has the signing key of each site, in the order of the scenario's `sites`."""

    def __init__(
        self,
        name: str,
        group: int,
        settings: SiteDataSettings,
        max_iterations: int,
        data: SiteData,
        committee: Committee,
        site_keys: Mapping[str, PublicKey],
    ) -> None:
        self.name = name
        self._tracker = CommitteeTracker(committee)
        self.keys = self._tracker.keys
        self._group = group
        self._settings = settings
        self._max_iterations = max_iterations
        self._data = data
        self._codec = committee.codec
        self._site_keys = site_keys
        self._commitment = create_commitment(name, data.file, self._codec.domain.run_id)
        rows_digest = hashlib.sha256()
        for array in data.rows.observations:
            rows_digest.update(array.data)
        self._state = _DurableState(self._commitment.encode(), rows_digest.digest())
        self._contributors: dict[tuple[bytes, ...], Contributor] = {}
        self._payload: bytes | None = None
        self._round_number = -1
        self._reply: Sequence[Action] = ()

    @property
    def durable_state(self) -> bytes:
        return encode(self._state)

    def restore_state(self, durable_state: bytes) -> None:
        state = decode(durable_state, _DurableState)
        if state.commitment != self._state.commitment:
            raise self._create_mismatch_error()
        if state.rows_digest != self._state.rows_digest:
            raise InputError(
                f"site {self.name}: this version reads {self._data.file.name} differently from the one that "
                "started the run: finish the run with that version"
            )
        self._state = state

    def start(self) -> Sequence[Action]:
        return ()

    def tick(self) -> Sequence[Action]:
        return ()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if message.kind is not MessageKind.CALL or message.round < self._round_number:
            return ()
        if message.round > self._round_number:
            try:
                committee = self._tracker.follow_request(message)
                payload = self._answer_request(self._verify_request(committee, message))
            except ProtocolViolation:
                return ()
            self._round_number = message.round
            result = Message(MessageKind.RESULT, message.round, self.name, payload)
            self._reply = [Send((committee.get_name(self._group),), result)]
        return self._reply

    def _verify_request(self, committee: Committee, call: SignedMessage) -> SumRequest | None:
        """Return None while commitments are pending."""
        if not call.round:
            return None
        record, annex = verify_work_request(committee, call.round, call.payload)
        if record.is_final:
            raise ProtocolViolation("final", "the request follows the final record")
        encoded_request = RecordBody.decode(record.body, annex).worker_state
        return decode(encoded_request, SumRequest) if encoded_request else None

    def _answer_request(self, request: SumRequest | None) -> bytes:
        """Even a faulty quorum gets one answer for each iteration, and none after `max_iterations`."""
        if request is None:
            return self._commitment.encode()
        state = replace(self._state, iteration=request.iteration, request_digest=hash_request(request))
        if state != self._state and not self._state.iteration < request.iteration <= self._max_iterations:
            raise ProtocolViolation("order", f"the request for iteration {request.iteration} is out of order")
        if state != self._state or self._payload is None:
            self._payload = self._get_contributor(request.commitments).compute_payload(request)
            self._state = state
        return self._payload

    def _get_contributor(self, messages: tuple[bytes, ...]) -> Contributor:
        """The site verifies its peers' keys itself: a quorum that replaced them could remove its masks."""
        if messages not in self._contributors:
            results = [self._codec.verify_message(raw, self._site_keys) for raw in messages]
            commitments = {
                result.sender: commitment
                for result in results
                if result.kind is MessageKind.RESULT and (commitment := Commitment.decode(result.payload))
            }
            if list(commitments) != list(self._site_keys):
                raise ProtocolViolation("annex", "the request does not have one commitment of each site")
            if commitments[self.name] != self._commitment:
                raise self._create_mismatch_error()
            run_id = self._codec.domain.run_id
            self._contributors = {
                messages: Contributor(self._settings, self.name, self._data, run_id, commitments)
            }
        return self._contributors[messages]

    def _create_mismatch_error(self) -> InputError:
        return InputError(
            f"site {self.name}: {self._data.file.name} and the salt do not match the site's commitment in "
            "this run: restore the original file and state directory, or start a new run"
        )
