"""All nodes of a run in one process, connected by the simulated network."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from dcm.consensus.aggregator import Aggregator, CertifiedRound
from dcm.consensus.attacks import apply_attacks
from dcm.consensus.quorum import Committee
from dcm.consensus.roster import Member, Registration
from dcm.consensus.round import Round
from dcm.consensus.stream_aggregator import create_aggregator
from dcm.consensus.succession import Approval
from dcm.messages.node import Node
from dcm.messages.serialization import encode
from dcm.network.link_model import LinkModel
from dcm.network.simulator import Simulator, TwinInstance
from dcm.parallel import ThreadPool
from dcm.runs.evidence import EvidenceEntry, EvidenceLog
from dcm.runs.fork_detection import ForkDetector, ForkError
from dcm.runs.local_deployment import LocalDeployment
from dcm.runs.replacement_schedule import get_due_replacements
from dcm.runs.replay import replay_rounds
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import build_scenario, read_source
from dcm.simulation.simulated_source import SimulatedSource, SourceInput
from dcm.storage.run_directory import AuditFinding
from dcm.workload.protocols import Workload, get_stream_input
from dcm.workload.scenario import Scenario


class AggregatorNode(Node, Protocol):
    """A node that wraps an aggregator, for example to restart it from stored state."""

    @property
    def aggregator(self) -> Aggregator:
        """The current honest state machine."""


type AggregatorFactory = Callable[[str, Callable[[], Round]], AggregatorNode]
"""`factory(name, create_first_round)` creates one aggregator instance, with its own archive and attacks."""


def create_link_model(scenario: Scenario, workload: Workload) -> LinkModel:
    """A stream's round has two more messages in sequence: the sample, and the record for the source."""
    hop_count = scenario.message_hops + (2 if get_stream_input(workload) else 0)
    return LinkModel(scenario.network, scenario.seed, hop_count)


class SimulatedConsortium:
    """Simulates the nodes of `deployment`, and passes each certified round to `record_round` once, in order.

    By default the nodes and the recorder share one workload, one codec and each Round, with their caches, so
    every signature is verified once and no honest report is checked by a peer. If `is_isolated`, each has its
    own. They then share only immutable values: the scenario's input, the public keys and the first roster.
    """

    def __init__(
        self,
        deployment: LocalDeployment,
        thread_pool: ThreadPool,
        record_round: Callable[[CertifiedRound], None],
        is_isolated: bool = False,
        aggregator_factory: AggregatorFactory | None = None,
        source_input: SourceInput | None = None,
    ) -> None:
        self._deployment = deployment
        self._record_round = record_round
        self._is_isolated = is_isolated
        self._aggregator_factory = aggregator_factory
        self._first_round = self._round = deployment.recorder.statistics.next_round
        self._fork_detector = ForkDetector()
        self._failure: str | None = None
        self._source_input = source_input
        self._link_model = create_link_model(deployment.scenario, deployment.workload)
        self._simulator = Simulator(self._link_model, thread_pool)
        self._aggregator_getters: list[Callable[[], Aggregator]] = []
        self._registrations: list[Registration] = []
        self._approvals: dict[str, Approval] = {}
        """By aggregator, the approval of its replacement, once that is due."""
        self._archive_files = ExitStack()
        self.lagging_aggregators: set[str] = set()
        """The honest aggregators that have published neither the final record nor their retirement."""

    def run(self) -> str | None:
        """Run until every honest aggregator has the final record. Return the reason if the run failed."""
        with self._archive_files:
            self._add_aggregators()
            self._add_source()
            self._begin_round(list(self._round.roster.members.values()))
            self._simulator.run_until(
                lambda: self._failure is not None or (self._is_finished and not self.lagging_aggregators)
            )
        return self._failure or (None if self._is_finished else self._describe_quorum_failure())

    @property
    def _is_finished(self) -> bool:
        return self._round.computation.is_finished

    def _create_workload(self) -> Workload:
        if not self._is_isolated:
            return self._deployment.workload
        scenario = self._deployment.scenario
        scenario = build_scenario(*read_source(scenario), stored_format=scenario.stored_format)
        return create_workload(scenario, self._deployment.sites)

    def _create_first_round(self, workload: Workload) -> Round:
        shared = self._first_round
        if not self._is_isolated:
            return shared
        # Reusing the immutable roster avoids verifying every founder's registration for every node.
        committee, computation = shared.committee.copy_without_cache(), workload.create_computation()
        return Round(committee, shared.scheme, shared.roster, computation, shared.previous_digest)

    def _add_aggregators(self) -> None:
        twin_sides = {twin.node: frozenset(twin.side) for twin in self._deployment.scenario.network.twins}
        for name in self._round.committee.names:
            if name in twin_sides:
                self._add_aggregator(name, TwinInstance(twin_sides[name], is_second=False))
                self._add_aggregator(name, TwinInstance(twin_sides[name], is_second=True))
            else:
                self._add_aggregator(name)
                if not self._deployment.workload.get_attacks(name):
                    self.lagging_aggregators.add(name)

    def _add_aggregator(self, name: str, twin: TwinInstance | None = None) -> None:
        node: Node
        own_archive = None
        if self._aggregator_factory:
            node = wrapper = self._aggregator_factory(
                name, lambda: self._create_first_round(self._create_workload())
            )
            self._aggregator_getters.append(lambda: wrapper.aggregator)
        else:
            if self._is_isolated:
                file = self._archive_files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                own_archive = EvidenceLog(file)
            archive = self._deployment.recorder.evidence if own_archive is None else own_archive
            workload = self._create_workload()
            aggregator = create_aggregator(
                name,
                self._create_first_round(workload),
                archive.read_decision,
                tick_seconds=self._link_model.tick_seconds,
            )
            node = apply_attacks(aggregator, workload.get_attacks)
            self._aggregator_getters.append(lambda: aggregator)
        committee = self._aggregator_getters[-1]().committee
        key = self._deployment.private_keys[self._round.committee.keys[name].data]
        self._simulator.add_node(
            node, key, committee.codec, twin, partial(self._on_publish, name, own_archive)
        )

    def _copy_founding_committee(self) -> Committee:
        """A worker or the source follows the replacements by itself."""
        committee = self._first_round.committee
        return committee.copy_without_cache() if self._is_isolated else committee

    def _add_source(self) -> None:
        if self._source_input and (key := self._deployment.source_key):
            committee = self._copy_founding_committee()
            source = SimulatedSource(committee, self._source_input, self._link_model.tick_seconds)
            self._simulator.add_node(source, key, committee.codec)

    def _add_worker(self, member: Member) -> None:
        name, group, key = member
        committee, workload = self._copy_founding_committee(), self._create_workload()
        self._link_model.worker_aggregators[name] = self._round.committee.get_name(group)
        worker = workload.create_worker(name, group, committee, self._round.roster.keys)
        self._simulator.add_node(worker, self._deployment.private_keys[key.data], committee.codec)

    def _begin_round(self, new_members: Sequence[Member]) -> None:
        for member in new_members:
            self._add_worker(member)
        self._simulator.begin_round(self._round.number)
        if groups := self._deployment.workload.get_joining_groups(self._round.number):
            for registration in self._deployment.register_new_workers(groups):
                self._registrations.append(registration)
                for get_aggregator in self._aggregator_getters:
                    get_aggregator().add_registration(registration)
        if self._deployment.scenario.replacements:
            self._approve_replacements()

    def _approve_replacements(self) -> None:
        """Give the due approvals to each aggregator that no attack controls in this round."""
        deployment = self._deployment
        due_names = get_due_replacements(deployment.scenario, self._round)
        for name in due_names:
            if name not in self._approvals:
                key = self._round.committee.scheme.generate_key()
                deployment.private_keys[key.public.data] = key
                deployment.recorder.add_sealing_key(key)
                self._approvals[name] = Approval(name, key.public.data)
        approvals = [self._approvals[name] for name in due_names]
        for get_aggregator in self._aggregator_getters:
            aggregator = get_aggregator()
            attacks = deployment.workload.get_attacks(aggregator.name)
            is_attacked = any(attack.is_active(self._round.number) for attack in attacks)
            aggregator.approvals = () if is_attacked else approvals

    def _add_successor(self, group: int) -> None:
        name = self._round.committee.get_name(group)
        self._add_aggregator(name)
        self.lagging_aggregators.add(name)
        successor = self._aggregator_getters[-1]()
        successor.add_contacts(self._round.committee.keys)
        for registration in self._registrations:
            successor.add_registration(registration)
        for member in self._round.roster.members.values():
            if member.group == group:
                self._link_model.worker_aggregators[member.name] = name

    def _on_publish(self, name: str, own_archive: EvidenceLog | None, certified_round: object) -> None:
        assert isinstance(certified_round, CertifiedRound)
        if own_archive is not None:
            own_archive.append_round(certified_round)
        if self._failure:
            return
        decision, record = certified_round.decision, certified_round.result.record
        if record.is_final or name in certified_round.result.next_round.committee.retirement_rounds:
            self.lagging_aggregators.discard(name)
        try:
            if not self._fork_detector.add_record(record.round, decision.certificate.vote.digest, name):
                return
            if self._is_isolated:
                frame = encode(EvidenceEntry(decision, certified_round.result.annex))
                (certified_round,) = replay_rounds([frame], self._round, is_trusted=False)
        except ForkError as error:
            self._failure = f"fork: {error}. {self._round.committee.fault_tolerance_note}"
        except AuditFinding as finding:
            self._failure = (
                f"the recorder rejected round {record.round}, published by {name}: {finding.detail}"
            )
        else:
            self._round = certified_round.result.next_round
            self._record_round(certified_round)
            for replacement in record.replaced:
                self._add_successor(replacement.group)
            if not self._is_finished:
                self._begin_round(certified_round.result.admitted)

    def _describe_quorum_failure(self) -> str:
        """Ask the aggregator with the most progress, preferring honest ones."""

        def get_progress_key(aggregator: Aggregator) -> tuple[int, bool, int]:
            is_honest = aggregator.is_member and not self._deployment.workload.get_attacks(aggregator.name)
            return aggregator.round.number, is_honest, len(aggregator.reports)

        aggregators = [get_aggregator() for get_aggregator in self._aggregator_getters]
        return max(aggregators, key=get_progress_key).describe_quorum_failure()
