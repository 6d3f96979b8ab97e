"""The source's side of a stream: users' input becomes samples that every aggregator will find usable."""

import io
import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from dcm.errors import InputError
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode, encode_floats
from dcm.numerics.array_types import FloatArray
from dcm.tables import MAX_BYTES, normalize_name
from dcm.tables.decoding import decode_file
from dcm.tables.workbooks import is_workbook
from dcm.workload.streams import RECORD_DATA, InputSample
from dcm.znn.equation.time_series import Shape
from dcm.znn.problems.streamed.sample_times import describe_early_time
from dcm.znn.problems.streamed.window import StreamProblem
from dcm.znn.streams.history import SampleHistory
from dcm.znn.streams.row_reader import RowReader, describe_skipped_row

_logger = logging.getLogger("dcm")


class StreamCodec:
    """The SampleCodec and the StreamInput of a `znn` scenario."""

    def __init__(self, problem: StreamProblem, timeout: float | None) -> None:
        self._problem = problem
        self.max_sample_size, self.timeout = problem.layout.size, timeout

    def create_sample(self, t: object, matrices: Mapping[str, object]) -> InputSample:
        shapes = self._problem.layout.shapes
        if matrices.keys() != shapes.keys():
            given_names = ", ".join(map(str, matrices))[:80] or "none"
            raise InputError(f"a sample has t and {', '.join(shapes)}, and this one has {given_names}")
        arrays = [_convert_matrix(name, matrices[name], shape) for name, shape in shapes.items()]
        values = np.concatenate([_convert_matrix("t", t, (1, 1)), *arrays])
        return self._encode_sample(values, f"the sample at t = {values[0]:.16g}")

    def check_interval(self, t: float, previous_t: float | None) -> None:
        if fault := describe_early_time(t, previous_t, self._problem.period):
            raise InputError(fault)

    def read_time(self, payload: bytes) -> float | None:
        return self._problem.layout.read_time(payload)

    def has_sample(self, content: RecordBody, payload: bytes) -> bool:
        is_usable = len(content.extra_data) == RECORD_DATA.size
        return is_usable and decode(content.worker_state, SampleHistory).payloads[0] == payload

    def read_rows(self, file: BinaryIO, origin: str, warn: Callable[[str], None]) -> Iterator[InputSample]:
        for location, values in RowReader(self._problem, origin, warn).read_rows(file):
            try:
                sample = self._encode_sample(values, location)
            except InputError as error:
                warn(describe_skipped_row(location, error))
            else:
                yield sample

    def read_input(self, input: Any) -> Generator[InputSample]:
        samples = self._iterate_input(input)
        next(samples)
        return cast(Generator[InputSample], samples)

    def read_samples(self, input: Any) -> Iterator[bytes]:
        """It reads the first usable row at once, so that an input without one deploys nothing."""
        payloads = self._iterate_payloads(input)
        next(payloads)
        return payloads

    def _iterate_payloads(self, input: Any) -> Iterator[bytes]:
        """Yield b"" when the first sample is known, and then each payload."""
        previous_t = None
        with closing(self.read_input(input)) as samples:
            for sample in samples:
                try:
                    self.check_interval(sample.t, previous_t)
                except InputError as error:
                    _warn(describe_skipped_row(sample.location, error))
                    continue
                if previous_t is None:
                    yield b""
                previous_t = sample.t
                yield sample.payload
        if previous_t is None:
            raise InputError(f"{_name_input(input)} has no usable row")

    def _iterate_input(self, input: Any) -> Generator[InputSample | None]:
        """Yield None when `input` is open, and then each sample."""
        origin = _name_input(input)
        if hasattr(input, "to_csv"):
            input = io.BytesIO(input.to_csv().encode())
        if isinstance(input, io.TextIOBase):
            raise InputError(f'{origin} is open in text mode: open it with "rb"')
        is_path = isinstance(input, str | os.PathLike)
        if is_path or hasattr(input, "read"):
            with self._open_path(input, origin) if is_path else nullcontext(input) as file:
                yield None
                yield from self.read_rows(file, origin, _warn)
        elif isinstance(input, Iterable) and not isinstance(input, bytes | Mapping):
            yield None
            yield from self._convert_mappings(input)
        else:
            raise InputError(
                f"input must be a path, a binary file or an iterable of rows, not a {type(input).__name__}"
            )

    def _open_path(self, path: str | os.PathLike[str], origin: str) -> BinaryIO:
        try:
            if os.fspath(path) == "-":  # a daemon thread that reads `sys.stdin` would hold its lock at exit
                return open(0, "rb", closefd=False)
            if Path(path).is_file():
                with Path(path).open("rb") as file:
                    if is_workbook(signature := file.read(8)):
                        names = set(map(normalize_name, self._problem.column_names))
                        return io.BytesIO(
                            decode_file(origin, signature + file.read(MAX_BYTES), None, names).encode()
                        )
            return Path(path).open("rb")
        except OSError as error:
            raise InputError(f"{origin} can't be read: {error.strerror}") from None

    def _convert_mappings(self, rows: Iterable[Any]) -> Iterator[InputSample]:
        for row_number, row in enumerate(rows, 1):
            location = f"input, row {row_number}"
            if not isinstance(row, Mapping) or row.keys() != {"t", *self._problem.layout.shapes}:
                raise InputError(
                    f"{location} must be a mapping with the keys t, {', '.join(self._problem.layout.shapes)}"
                )
            try:
                sample = self.create_sample(
                    row["t"], {name: row[name] for name in self._problem.layout.shapes}
                )
            except InputError as error:
                _warn(describe_skipped_row(location, error))
            else:
                yield sample._replace(location=location)

    def _encode_sample(self, values: FloatArray, location: str) -> InputSample:
        payload = encode_floats(values)
        if fault := SampleHistory().assess_sample(self._problem, payload).fault:
            raise InputError(fault)
        return InputSample(float(values[0]), payload, location)


def _warn(message: str) -> None:
    _logger.warning("%s", message)


def _name_input(input: Any) -> str:
    name = os.fspath(input) if isinstance(input, str | os.PathLike) else getattr(input, "name", None)
    return "standard input" if name in ("-", "<stdin>") else name if isinstance(name, str) else "input"


def _convert_matrix(name: str, value: Any, shape: Shape) -> FloatArray:
    """Return the entries in row-major order. A masked entry becomes NaN, which no sample may have."""
    try:
        matrix = np.ma.asarray(value) if np.ma.isMaskedArray(value) else np.asarray(value)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if matrix.dtype.kind not in "fiu":
        raise InputError(f"{name} must consist of real numbers, not of {matrix.dtype.name}: {value!r:.60}")
    is_vector = matrix.ndim < 2 and 1 in shape and matrix.size == shape[0] * shape[1]
    if matrix.shape != shape and not is_vector:
        expected = "it must be one number" if name == "t" else f"stream.shapes.{name} is {list(shape)}"
        raise InputError(f"{name} has the shape {list(matrix.shape)}, and {expected}")
    return np.asarray(np.ma.filled(matrix.astype(np.float64), np.nan)).ravel()
