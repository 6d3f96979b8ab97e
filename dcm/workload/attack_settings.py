"""The keys of an [[attacks]] entry that names its nodes and a range of rounds."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from dcm.errors import InputError
from dcm.settings import SettingsModel


class ScheduledAttackSettings(SettingsModel):
    kind: str
    nodes: Annotated[list[str], Field(min_length=1)]
    start: NonNegativeInt = 0
    stop: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _validate_round_range(self) -> Self:
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"stop = {self.stop} is not after start = {self.start}")
        return self
