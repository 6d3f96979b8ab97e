"""The `[network]` table of a scenario. Times are in seconds of the simulated clock."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from dcm.errors import InputError
from dcm.settings import SettingsModel

Probability = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
MessageKindName = Literal[
    "call",
    "result",
    "report",
    "prepare",
    "commit",
    "view-change",
    "new-view",
    "fetch",
    "decided",
    "estimate",
    "relay",
    "sample",
]


class PartitionSettings(SettingsModel):
    """A temporary partition. An unlisted worker is on its aggregator's side; other nodes reach every side."""

    sides: Annotated[list[list[str]], Field(min_length=2)]
    start: NonNegativeInt = 0
    """The partition begins `after` seconds after this round begins."""
    after: Seconds = 0.0
    duration: Seconds
    only: list[MessageKindName] | None = None
    """The message kinds that it blocks. By default it blocks all."""


class TwinSettings(SettingsModel):
    """A second honest instance of an aggregator, with the same key. Only it communicates with `side`."""

    node: str
    side: list[str]


class SourceFaultSettings(SettingsModel):
    """A fault of a stream's simulated source in one round."""

    kind: Literal["late", "silent", "restart", "equivocate"]
    round: NonNegativeInt
    duration: Seconds = 0.0
    """For `late`, the delay of the sample. For `restart`, the time for which the source is down."""
    side: list[str] = Field(default_factory=list)
    """For `equivocate`, the aggregators that get another sample. Otherwise, those that get it first."""


class NetworkSettings(SettingsModel):
    loss: Probability = 0.0
    delay: Annotated[float, Field(ge=0, le=60)] = 0.0005
    jitter: Annotated[float, Field(ge=0, le=60)] = 0.0
    reorder: Probability = 0.0
    duplicate: Probability = 0.0
    corrupt: Probability = 0.0
    replay: Probability = 0.0
    partitions: Annotated[list[PartitionSettings], Field(max_length=1000)] = Field(default_factory=list)
    twins: Annotated[list[TwinSettings], Field(max_length=64)] = Field(default_factory=list)
    source_faults: Annotated[list[SourceFaultSettings], Field(max_length=1000)] = Field(
        default_factory=list, exclude_if=lambda faults: not faults
    )

    @model_validator(mode="after")
    def _check_source_faults(self) -> Self:
        rounds = set()
        for number, fault in enumerate(self.source_faults, 1):
            key = f"network.source_faults.{number}"
            if fault.round in rounds:
                raise InputError(f"{key}: round {fault.round} has a fault already")
            if fault.kind == "equivocate" and not fault.side:
                raise InputError(f"{key}.side: name the aggregators that get the other sample")
            rounds.add(fault.round)
        return self
