"""The count of a run's rounds in which no group had a step."""

from dcm.znn.step_system import StepFailure
from dcm.znn.summary import ZnnSummary
from dcm.znn.tracking import describe_missing_steps


class StepStatistics:
    def __init__(self) -> None:
        self._fields = ZnnSummary()
        self._round_count = self._final_stepless_count = 0
        self._latest_cause: str | None = None

    def add_round(
        self, round_number: int, has_step: bool, step_failure: tuple[StepFailure, str] | None
    ) -> None:
        self._round_count += 1
        if has_step:
            self._final_stepless_count = 0
            return
        self._final_stepless_count += 1
        fields = self._fields
        fields["rounds_without_a_step"] = fields.get("rounds_without_a_step", 0) + 1
        failure, self._latest_cause = step_failure or (None, None)
        if failure is StepFailure.INFEASIBLE:
            fields["infeasible_rounds"] = fields.get("infeasible_rounds", 0) + 1
            fields.setdefault("first_infeasible_round", round_number)

    def get_summary_fields(self) -> ZnnSummary:
        return self._fields.copy()

    def describe_failure(self, cause: str | None = None) -> str | None:
        """Return the reason why the run has failed for a lack of steps, if it has."""
        stepless_count = self._fields.get("rounds_without_a_step", 0)
        return describe_missing_steps(
            self._round_count, stepless_count, self._final_stepless_count, cause or self._latest_cause
        )
