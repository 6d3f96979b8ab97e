"""The worker node: for each work request, it solves its group's system and replies with the step."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.quorum import Committee
from dcm.consensus.succession import CommitteeTracker
from dcm.errors import InputError, ProtocolViolation
from dcm.messages.envelope import Message, MessageKind, SignedMessage
from dcm.messages.node import Action, Send
from dcm.messages.serialization import pack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.bound_model import BoundModel
from dcm.znn.private_model import create_private_model
from dcm.znn.round_state import RoundState, RunSetup
from dcm.znn.rules.attacks import Claim, WorkerAttackContext, solve_with_noise
from dcm.znn.rules.output_check import reject_complex_output
from dcm.znn.settings import GroupSettings
from dcm.znn.step_system import NO_STEP


class Worker:
    def __init__(
        self,
        name: str,
        group: int,
        setup: RunSetup,
        committee: Committee,
        seed: int,
        attacks: Sequence[ScheduledAttack] = (),
        honest_peers: Sequence[str] = (),
        private_model: str | None = None,
    ) -> None:
        """`private_model` replaces the group's model. The caller has checked that the screen allows that."""
        self.name = name
        self._tracker = CommitteeTracker(committee)
        self.keys = self._tracker.keys
        self._group = group
        self._setup = setup
        self._seed = seed
        self._attacks = attacks
        self._honest_peers = honest_peers
        self._round_number = -1
        self._previous_step: FloatArray | None = None
        self._reply: Sequence[Action] = ()
        self._private_model = create_private_model(setup, group, private_model)

    def start(self) -> Sequence[Action]:
        return ()

    def tick(self) -> Sequence[Action]:
        return ()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if (
            message.kind is not MessageKind.CALL
            or not self._round_number <= message.round < self._setup.round_count
        ):
            return ()
        # A repeated request gets the same reply: two different results for one round would silence it.
        if message.round > self._round_number:
            try:
                committee = self._tracker.follow_request(message)
                state = self._setup.verify_work_request(committee, message.round, message.payload)
            except ProtocolViolation:
                return ()
            self._round_number = message.round
            recipients = (committee.get_name(self._group),)
            self._reply = [
                Send(recipients, Message(MessageKind.RESULT, message.round, sender, payload))
                for sender, payload in self._compute_results(state)
            ]
        return self._reply

    def compute_direct_results(self, computation: Any) -> Sequence[tuple[str, bytes]]:
        """Answer the round of a ZnnComputation without messages, as a sweep's cell does."""
        self._round_number = computation.state.round_number
        return self._compute_results(computation.state)

    def _compute_results(self, state: RoundState) -> Sequence[tuple[str, bytes]]:
        """Return the sender name and payload of each result to send."""
        private_model = self._private_model
        system = private_model.create_system(state) if private_model else state.get_system(self._group)
        if system.find_failure():
            return [(self.name, NO_STEP)]
        try:
            if not (system.noise or self._attacks or private_model):
                return [(self.name, system.packed_step)]
            context = WorkerAttackContext(
                self.name,
                self._round_number,
                system,
                self._previous_step,
                self._honest_peers,
                self._seed,
                partial(_solve_model, state),
            )
            step = solve_with_noise(system, context.rng) if system.noise else system.solve()
            if private_model:
                private_model.record_candidate(state.X + step)
            claims = [Claim(self.name, step)]
            for attack in self._attacks:
                if attack.is_active(self._round_number):
                    claims = [forged for claim in claims for forged in _apply_attack(attack, claim, context)]
        except np.linalg.LinAlgError:
            return ()  # a model's A can be singular even if P is not
        reject_complex_output("an attack", *(claim.step for claim in claims))
        if claims:
            self._previous_step = claims[0].step
        return [(sender, pack_matrix(system.convert_to_result(step))) for sender, step in claims]


@lru_cache(maxsize=4)
def _solve_model(state: RoundState, model_name: str) -> FloatArray:
    problem = state.setup.problem
    model = BoundModel(GroupSettings(model=model_name), problem)
    step = problem.create_system(model, state.round_number, state.X, None).solve()
    step.flags.writeable = False
    return step


def _apply_attack(attack: ScheduledAttack, claim: Claim, context: WorkerAttackContext) -> Sequence[Claim]:
    with np.errstate(all="ignore"):
        output = attack.rule(claim.step, context)
    if isinstance(output, np.ndarray) and output.ndim == 2:
        return [Claim(claim.sender, output)]
    if output is None or (isinstance(output, list) and all(isinstance(item, Claim) for item in output)):
        return output or ()
    raise InputError("an attack must return a matrix, None to send nothing, or a list of dcm.Claim")
