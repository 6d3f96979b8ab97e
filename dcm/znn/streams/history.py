"""What a stream's annex holds, and the admission of a signed sample to it."""

from collections.abc import Mapping

from dcm.messages.serialization import Count, WireStruct
from dcm.znn.problems.extrapolation import STREAM_HISTORY_LENGTH
from dcm.znn.problems.streamed.sample_times import describe_early_time
from dcm.znn.problems.streamed.window import SampleAssessment, SampleWindow, StreamProblem


class SampleHistory(WireStruct, frozen=True):
    """The `worker_state` of a stream's record."""

    sample_count: Count = 0
    """The number of usable samples so far."""
    payloads: tuple[bytes, ...] = ()
    """The last usable samples, newest first."""
    anchor: bytes = b""
    model_state: bytes = b""
    """The `worker_state` that the record would have without a stream."""

    def assess_sample(self, problem: StreamProblem, payload: bytes) -> SampleAssessment:
        """The result is identical on every machine."""
        layout = problem.layout
        previous_t = layout.unpack_time(self.payloads[0]) if self.payloads else None
        fault = layout.find_fault(payload) or describe_early_time(
            layout.unpack_time(payload), previous_t, problem.period
        )
        return SampleAssessment(fault) if fault else problem.assess_sample(payload, self.anchor)

    def create_window(
        self, payload: bytes, anchor: bytes, earlier_payloads: Mapping[int, bytes]
    ) -> SampleWindow:
        """Return the window of the round whose sample is `payload`. `earlier_payloads` are by index."""
        indices = range(self.sample_count - len(self.payloads), self.sample_count + 1)
        payloads = {
            **earlier_payloads,
            **dict(zip(reversed(indices), (payload, *self.payloads), strict=True)),
        }
        return SampleWindow(payloads.__getitem__, indices, anchor)

    def add_sample(self, payload: bytes, anchor: bytes, model_state: bytes) -> SampleHistory:
        payloads = (payload, *self.payloads)[:STREAM_HISTORY_LENGTH]
        return SampleHistory(self.sample_count + 1, payloads, anchor, model_state)
