"""A stream of a minimal kind: each worker echoes the sample, and the solution is the sum of the bytes."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from dcm.consensus.collector import ResultCollector
from dcm.consensus.computation import ComputationResult
from dcm.consensus.quorum import Committee
from dcm.consensus.roster import Member, WorkerRoster
from dcm.consensus.round import Round
from dcm.consensus.stream import StreamTerms, hash_sample
from dcm.consensus.stream_aggregator import create_aggregator
from dcm.consensus.stream_worker import StreamWorker, read_sample_data
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind
from dcm.messages.keys import ChecksumScheme
from dcm.messages.node import Send
from dcm.messages.record_body import RecordBody
from dcm.network.link_model import LinkModel
from dcm.network.settings import NetworkSettings
from dcm.network.simulator import Simulator
from dcm.parallel import ThreadPool
from dcm.simulation.simulated_source import SimulatedSource, SourceInput
from tests.consensus.round_fixture import DOMAIN, RoundFixture


class ByteSum(NamedTuple):
    total: int = 0
    data: bytes = b""
    max_result_size: int = 16
    max_findings_size: int = 16
    is_finished: bool = False

    @property
    def solution(self):
        return np.array([[float(self.total)]])

    def bind_sample(self, data):
        return self._replace(data=data)

    def compute_findings(self, group, results):
        return b"!" + bytes(result.payload == self.data for result in results)

    def verify_findings(self, group_results, stage):
        if group_results.findings != self.compute_findings(*group_results[:2]):
            raise ProtocolViolation("mark", "the findings do not follow from the results")

    def aggregate_groups(self, groups):
        results = [result for group_results in groups for result in group_results.results]
        marked = [result.sender for result in results if result.payload != self.data]
        state = ByteSum(self.total + sum(self.data))
        content = RecordBody(state.solution, np.ones(4), np.ones(4), marked)
        return ComputationResult(content, *content.encode(), marked, state)


class EchoWorker(NamedTuple):
    name: str
    aggregator: str

    def receive(self, message):
        result = Message(MessageKind.RESULT, message.round, self.name, read_sample_data(message.payload))
        return [Send([self.aggregator], result)]


class StreamFixture(RoundFixture):
    """Four groups of one worker, and the source."""

    def __init__(self, timeout=None):
        scheme, groups = ChecksumScheme(), (1, 2, 3, 4)
        names = ["s1", *(f"a{group}" for group in groups), *(f"w{group}.1" for group in groups)]
        self.keys = {name: scheme.generate_key() for name in names}
        terms = StreamTerms(self.keys["s1"].public, 16, timeout)
        aggregator_keys = [self.keys[f"a{group}"].public for group in groups]
        self.committee = Committee(EnvelopeCodec(DOMAIN), aggregator_keys, scheme=scheme, stream=terms)
        founders = [Member(f"w{group}.1", group, self.keys[f"w{group}.1"].public) for group in groups]
        roster = WorkerRoster([1] * 4, is_open=False).admit_members(founders)
        self.round = Round(self.committee, scheme, roster, ByteSum(), bytes(32))

    def sign_sample(self, data, **options):
        return self.sign_message(MessageKind.SAMPLE, "s1", data, **options)

    def sign_echo(self, name, data):
        return self.sign_message(MessageKind.RESULT, name, hash_sample(data) + data)

    def build_stream_report(self, group, data):
        """`data` is None for a report after the timeout."""
        collector = ResultCollector(group, self.round)
        collector.sample = None if data is None else self.sign_sample(data)
        return collector.build_report([self.sign_echo(f"w{group}.1", data)] if data else [])

    def build_record(self, *data_by_group):
        reports = [
            self.sign_report(group, self.build_stream_report(group, data))
            for group, data in enumerate(data_by_group, 1)
        ]
        return self.round.build_record(reports)

    def create_worker(self, group):
        return StreamWorker(EchoWorker(f"w{group}.1", f"a{group}"), group, self.committee)

    def simulate(self, samples, **network):
        """Return the rounds that a1 publishes, and the simulated seconds until all have the final record."""
        link_model = LinkModel(NetworkSettings(**network), seed=0, hop_count=7)
        published = {name: [] for name in self.committee.names}
        with closing(ThreadPool(1)) as thread_pool:
            simulator = Simulator(link_model, thread_pool)
            for name, rounds in published.items():
                aggregator = create_aggregator(
                    name,
                    self.round,
                    lambda number, rounds=rounds: rounds[number].decision,
                    tick_seconds=link_model.tick_seconds,
                )
                simulator.add_node(aggregator, self.keys[name], self.committee.codec, None, rounds.append)
            source_input = SourceInput(iter(samples), link_model.settings.source_faults)
            source = SimulatedSource(self.committee, source_input, link_model.tick_seconds)
            for node in (source, *map(self.create_worker, (1, 2, 3, 4))):
                simulator.add_node(node, self.keys[node.name], self.committee.codec)
            simulator.begin_round(0)
            simulator.run_until(
                lambda: all(rounds and rounds[-1].result.record.is_final for rounds in published.values())
            )
        return published["a1"], simulator.now / 1e9
