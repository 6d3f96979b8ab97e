"""What a stream's source and its consumers need of the scenario's kind."""

import json
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from dcm.consensus.record import Record
from dcm.messages.complex_parts import name_parts
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import Array

RECORD_DATA = struct.Struct("<dd")
"""The `extra_data` of a record with a usable sample: t, and `previous_error` or NaN."""


class InputSample(NamedTuple):
    """A sample that is usable, provided that it passes `SampleCodec.check_interval`."""

    t: float
    payload: bytes
    """What the source signs."""
    location: str
    """The file and line, or the call, for messages."""


class StreamResult(NamedTuple):
    """A certified round of a stream."""

    round: int
    t: float | None
    """The time of the round's sample. None if the round had no usable sample."""
    solution: Array
    """The prediction for `t` + `period`."""
    weights: Array
    """By group. All are 0 if the round had no step."""
    previous_error: float | None
    """The error of the previous round's solution on this round's sample, if both exist."""
    digest: str
    """The record's digest, in hexadecimal."""

    @classmethod
    def from_body(cls, round_number: int, digest: bytes, body: RecordBody) -> Self:
        """It needs no annex, so it also decodes the chain's events. The record must be a stream's."""
        t, error = None, math.nan
        if len(body.extra_data) == RECORD_DATA.size:
            t, error = RECORD_DATA.unpack(body.extra_data)
        previous_error = error if math.isfinite(error) else None
        return cls(round_number, t, body.get_solution(), body.weights, previous_error, digest.hex())

    def to_json(self) -> str:
        """Return one line of strict JSON."""
        fields: dict[str, object] = {
            "round": self.round,
            "t": self.t,
            **name_parts("solution", self.solution),
        }
        fields |= {"weights": self.weights, "previous_error": self.previous_error, "digest": self.digest}
        return json.dumps(fields, default=lambda array: array.tolist())


class SampleCodec(Protocol):
    """Converts users' input to samples. No method keeps state."""

    def read_input(self, input: Any, /) -> Iterator[InputSample]:
        """Yield each usable row of CSV (a path, "-" or a binary file), or of mappings with the keys t, P, ...

        It opens `input` at once, yields a row as soon as its line ends, and logs the rows that it skips.
        It does not check intervals. Raises InputError for an invalid header.
        """

    def create_sample(self, t: object, matrices: Mapping[str, object], /) -> InputSample:
        """Raises InputError unless the sample is usable."""

    def check_interval(self, t: float, previous_t: float | None, /) -> None:
        """Raise InputError unless a sample at `t` may follow the last signed one."""

    def read_time(self, payload: bytes, /) -> float | None:
        """Return the time of a signed sample, or None if it is malformed."""

    def has_sample(self, content: RecordBody, payload: bytes, /) -> bool:
        """Return whether `content` is the record of a round whose sample was the usable `payload`."""


@runtime_checkable
class SampleDescriber(Protocol):
    """What `dcm show` needs of a stream's Workload. `previous_record` includes its annex."""

    def describe_sample(
        self, previous_record: tuple[Record, bytes] | None, sample: bytes, /
    ) -> Sequence[tuple[str, str]]:
        """Return the labelled matrices of a signed sample, or the reason why it is unusable."""

    def explain_sample_mark(
        self,
        previous_record: tuple[Record, bytes] | None,
        sample: bytes,
        group: int,
        result: SignedMessage,
        /,
    ) -> str:
        """Like `Workload.explain_mark`, given the round's sample."""
