"""The Workload of a `znn` scenario with [stream]."""

from collections.abc import Mapping, Sequence
from copy import replace
from typing import override

from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.consensus.stream_worker import StreamWorker
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode
from dcm.storage.formatting import format_matrix
from dcm.workload.protocols import RunSize
from dcm.znn.node_estimates import NodeEstimates
from dcm.znn.problems.extrapolation import STREAM_HISTORY_LENGTH
from dcm.znn.scenario import ZnnScenario
from dcm.znn.streams.codec import StreamCodec
from dcm.znn.streams.computation import StreamState
from dcm.znn.streams.history import SampleHistory
from dcm.znn.streams.metrics import StreamMetrics
from dcm.znn.streams.worker import SampleWorker, StreamSetup
from dcm.znn.workload import ZnnWorkload


class StreamWorkload(ZnnWorkload):
    setup: StreamSetup
    _setup_type = StreamSetup
    _worker_type = SampleWorker

    def __init__(self, scenario: ZnnScenario) -> None:
        super().__init__(scenario)
        assert scenario.stream
        self.stream = self.sample_codec = StreamCodec(self.setup.problem, scenario.stream.timeout)

    @override
    def estimate_size(self) -> RunSize:
        """Each report has the sample, and the annex has the history. Nothing in memory grows."""
        sample_size = self.stream.max_sample_size + 100
        sample_count = len(self.capacity) + STREAM_HISTORY_LENGTH
        size = super().estimate_size()
        table_size = 0 if self.scenario.is_open_ended else size.table
        return RunSize(size.round_evidence + sample_count * sample_size, table_size, 0)

    @override
    def create_computation(self) -> StreamState:
        return StreamState.create_initial(self.setup)

    @override
    def create_worker(
        self, name: str, group: int, committee: Committee, keys: Mapping[str, PublicKey]
    ) -> StreamWorker:
        return StreamWorker(super().create_worker(name, group, committee, keys), group, committee)

    @override
    def create_metrics(self, is_audit: bool) -> StreamMetrics:
        estimates = NodeEstimates(self.setup, self._attacks_by_node, self._twin_names)
        return StreamMetrics(self.setup, estimates, self.scenario, is_audit)

    def explain_sample_mark(
        self, previous_record: tuple[Record, bytes] | None, sample: bytes, group: int, result: SignedMessage
    ) -> str:
        """Like `explain_mark`, given the round's sample."""
        state = self.setup.restore_state(
            previous_record and (previous_record[0].body, previous_record[1]), sample
        )
        return self._describe_mark(replace(self.create_computation().computation, state=state), group, result)

    def describe_sample(
        self, previous_record: tuple[Record, bytes] | None, sample: bytes
    ) -> Sequence[tuple[str, str]]:
        """Return the labelled matrices of a signed sample, or the reason why it is unusable."""
        history = SampleHistory()
        if previous_record:
            history = decode(
                RecordBody.decode(previous_record[0].body, previous_record[1]).worker_state, SampleHistory
            )
        if fault := history.assess_sample(self.setup.problem, sample).fault:
            return [("sample", f"unusable: {fault}")]
        layout = self.setup.problem.layout
        return list(zip(layout.shapes, map(format_matrix, layout.read_matrices(sample)), strict=True))
