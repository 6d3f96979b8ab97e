"""The keys of a `znn` scenario that are times, and their conversion to rounds."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, SerializerFunctionWrapHandler, model_serializer, model_validator

from dcm.errors import InputError
from dcm.settings import SettingsModel
from dcm.workload.scenario import MAX_ROUNDS, RoundCount
from dcm.znn.problems.assessment import count_transient_rounds

_ROUNDING_MARGIN = 1e-6
"""In periods. A time this close to that of a sample counts as equal to it."""


class TimingSettings(SettingsModel):
    """Times are in seconds from the first sample."""

    rounds: RoundCount = 857
    duration: PositiveFloat | None = None
    period: Annotated[float, Field(ge=1e-12, le=1e12)] = 0.035
    steady_state_start: Annotated[float, Field(ge=0, le=1e20)] | None = None

    def count_rounds(self, period: float) -> int:
        """Return `rounds`, or the whole number of periods that is nearest to `duration`."""
        if self.duration is None:
            return self.rounds
        if not 0.5 < (period_count := self.duration / period) <= MAX_ROUNDS:
            raise InputError(
                f"duration: {self.duration:g} is {period_count:.3g} periods of {period:g}, "
                f"and a run has from 1 to {MAX_ROUNDS} rounds"
            )
        return round(period_count)

    def count_transient_rounds(self, round_count: int) -> int:
        """Return the number of rounds that the steady-state errors of `round_count` rounds exclude."""
        if self.steady_state_start is None:
            return count_transient_rounds(round_count)
        return math.ceil(self.steady_state_start / self.period - _ROUNDING_MARGIN)

    @model_validator(mode="after")
    def _reject_rounds_with_duration(self) -> Self:
        if self.duration is not None and "rounds" in self.model_fields_set:
            raise InputError("duration and rounds are both given: remove one")
        return self

    @model_serializer(mode="wrap")
    def _omit_derived_rounds(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        is_derived = self.duration or self.rounds > MAX_ROUNDS  # a stream without the key has no limit
        return {key: value for key, value in serialize(self).items() if key != "rounds" or not is_derived}
