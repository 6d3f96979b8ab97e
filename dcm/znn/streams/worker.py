"""A stream's worker, which takes all earlier samples from the certified annex."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, override

from dcm.consensus.quorum import Committee
from dcm.consensus.record import verify_work_request
from dcm.consensus.stream_worker import read_sample_data
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode, unpack_matrix
from dcm.znn.problems.streamed.window import SampleWindow, StreamProblem
from dcm.znn.round_state import RoundState, RunSetup
from dcm.znn.screened_results import MAX_STEP_ENTRY
from dcm.znn.step_system import NO_STEP
from dcm.znn.streams.history import SampleHistory
from dcm.znn.worker import Worker


class BoundState(NamedTuple):
    state: RoundState
    problem: StreamProblem
    window: SampleWindow


class StreamSetup(RunSetup):
    """The `round_number` of its states counts usable samples. A state whose sample is unusable is unbound."""

    problem: StreamProblem

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.bind_sample = lru_cache(maxsize=4)(self._bind_sample)
        """Cached, so that the workers and aggregators of a simulator solve each system once."""

    def restore_state(self, previous_record: tuple[bytes, bytes] | None, payload: bytes) -> RoundState:
        """Return the state for a sample, given the body and the annex of the previous round, if any."""
        history, state = SampleHistory(), None
        if previous_record:
            content = RecordBody.decode(*previous_record)
            if (history := decode(content.worker_state, SampleHistory)).sample_count:
                content = content._replace(worker_state=history.model_state, extra_data=b"")
                state = self.decode_round_state(history.sample_count, *content.encode())
        state = state or self.create_initial_state()
        bound_state = self.bind_sample(state, history, payload, ())
        return bound_state.state if bound_state else state

    def _bind_sample(
        self,
        state: RoundState,
        history: SampleHistory,
        payload: bytes,
        earlier_payloads: tuple[tuple[int, bytes], ...],
    ) -> BoundState | None:
        """Return None if the sample is unusable. `earlier_payloads` are from before `history`, by index."""
        fault, anchor = history.assess_sample(self.problem, payload)
        if fault:
            return None
        window = history.create_window(payload, anchor, dict(earlier_payloads))
        problem = self.problem.bind_window(window)
        return BoundState(state.bind_problem(problem), problem, window)

    @override
    def _verify_work_request(self, committee: Committee, round_number: int, payload: bytes) -> RoundState:
        previous_record = None
        if round_number:
            record, annex = verify_work_request(committee, round_number, payload)
            previous_record = record.body, annex
        return self.restore_state(previous_record, read_sample_data(payload))


class SampleWorker(Worker):
    @override
    def _compute_results(self, state: RoundState) -> Sequence[tuple[str, bytes]]:
        if state.setup is self._setup:
            return [(self.name, NO_STEP)]
        results = super()._compute_results(state)
        # A source can make an extrapolated P almost singular. Sending that step would earn a mark.
        return results if self._attacks else [result for result in results if not _is_overflowing(result[1])]


@lru_cache(maxsize=8)
def _is_overflowing(payload: bytes) -> bool:
    step = unpack_matrix(payload)
    return step is not None and not abs(step).max() <= MAX_STEP_ENTRY
