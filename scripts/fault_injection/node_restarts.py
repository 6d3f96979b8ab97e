"""Simulated aggregators that crash at random, and recover from their files as `dcm node` does."""

import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dcm.consensus.aggregator import Aggregator
from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.round import Round
from dcm.live.aggregator_journal import JournaledAggregator
from dcm.live.node_storage import NodeStorage
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Publish
from dcm.scenarios.kinds import create_workload
from dcm.simulation.simulated_consortium import AggregatorFactory, create_link_model
from dcm.workload.scenario import Scenario

MAX_RESTARTS_PER_ROUND = 100
"""A restart resets a node's timeouts, so rounds continue only if nodes eventually stay up for one of them."""


class RestartingAggregator:
    """May restart at each message. Only its files, approvals and contacts survive."""

    def __init__(
        self,
        name: str,
        create_first_round: Callable[[], Round],
        get_attacks: Callable[[str], Sequence[ScheduledAttack]],
        state_directory: Path,
        restart_probability: float,
        replacement_restart_probability: float,
        rng: random.Random,
        event_counts: Counter[str],
        tick_seconds: float,
    ) -> None:
        self._tick_seconds = tick_seconds
        self.name = name
        self._create_first_round = create_first_round
        self._get_attacks = get_attacks
        self._state_directory = state_directory
        self._restart_probability = restart_probability
        self._replacement_restart_probability = replacement_restart_probability
        self._restart_counts = Counter[int]()
        self._rng = rng
        self._event_counts = event_counts
        self._restore_node()

    @property
    def aggregator(self) -> Aggregator:
        return self._node.aggregator

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._node.keys

    def start(self) -> Sequence[Action]:
        return self._node.start()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if self._rng.random() >= self._get_restart_probability():
            return self._node.receive(message)
        # Half of the crashes occur before the message is handled, and half between storing and sending.
        lost_actions = self._node.receive(message) if self._rng.random() < 0.5 else ()
        self._event_counts["restarts"] += 1
        approvals, contacts = self.aggregator.approvals, self.aggregator.contacts
        self.close()
        self._restore_node()
        # A live node reads these again at its start: from its operator's files, and from the chain.
        self.aggregator.approvals = approvals
        self.aggregator.add_contacts(contacts)
        self._restart_counts[self.aggregator.round.number] += 1
        # The simulator learns of a stored round only from its Publish action.
        return [*(action for action in lost_actions if isinstance(action, Publish)), *self._node.start()]

    def tick(self) -> Sequence[Action]:
        return self._node.tick()

    def close(self) -> None:
        self._storage.close()

    def _get_restart_probability(self) -> float:
        """Around a replacement it is higher, for one restart in each round."""
        aggregator, round_number = self.aggregator, self.aggregator.round.number
        if (restart_count := self._restart_counts[round_number]) >= MAX_RESTARTS_PER_ROUND:
            return 0
        is_new_epoch = 0 < aggregator.committee.first_round == round_number
        is_near_replacement = is_new_epoch or aggregator.approvals or not aggregator.is_member
        if is_near_replacement and not restart_count:
            return self._restart_probability + self._replacement_restart_probability
        return self._restart_probability

    def _restore_node(self) -> None:
        self._storage = NodeStorage(self._state_directory, is_volatile=True)  # no power loss is simulated
        self._node = JournaledAggregator(
            self.name, self._create_first_round(), self._storage, self._get_attacks, self._tick_seconds
        )


@contextmanager
def open_aggregator_factory(
    scenario: Scenario,
    restart_probability: float,
    replacement_restart_probability: float,
    event_counts: Counter[str],
) -> Iterator[AggregatorFactory]:
    """Yield a factory of RestartingAggregators, which count their restarts in `event_counts`.

    Their state directories are removed on exit.
    """
    rng, workload = random.Random(scenario.seed), create_workload(scenario)
    tick_seconds = create_link_model(scenario, workload).tick_seconds
    with ExitStack() as resources:

        def create_aggregator(name: str, create_first_round: Callable[[], Round]) -> RestartingAggregator:
            state_directory = Path(resources.enter_context(tempfile.TemporaryDirectory()))
            node = RestartingAggregator(
                name,
                create_first_round,
                workload.get_attacks,
                state_directory,
                restart_probability,
                replacement_restart_probability,
                rng,
                event_counts,
                tick_seconds,
            )
            resources.callback(node.close)
            return node

        yield create_aggregator
