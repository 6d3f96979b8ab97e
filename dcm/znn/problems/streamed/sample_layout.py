"""The encoding of a sample: t, then each matrix in row-major order, as little-endian float64."""

import math
import struct
from collections.abc import Mapping
from itertools import accumulate, pairwise

import numpy as np

from dcm.consensus.stream import MAX_SAMPLE_SIZE
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import Shape, format_entry_name

MAX_TIME = 1e30


class SampleLayout:
    """`shapes` is in the order of the encoding. No entry of a usable sample exceeds `max_entry`."""

    def __init__(self, shapes: Mapping[str, Shape], max_entry: float) -> None:
        self.shapes, self._max_entry = shapes, max_entry
        offsets = list(accumulate(map(math.prod, shapes.values()), initial=1))
        self._slices = [slice(*bounds) for bounds in pairwise(offsets)]
        self.size = 8 * offsets[-1]
        if self.size > MAX_SAMPLE_SIZE:
            raise InputError(
                f"stream.shapes: {offsets[-1] - 1:,} entries exceed the limit of "
                f"{MAX_SAMPLE_SIZE // 8 - 1:,}, which with t fill a sample's {MAX_SAMPLE_SIZE // 1024} KiB"
            )

    @staticmethod
    def unpack_time(payload: bytes) -> float:
        t: float = struct.unpack_from("<d", payload)[0]
        return t

    def read_time(self, payload: bytes) -> float | None:
        """Return t, or None if the size of `payload` or t is invalid."""
        if len(payload) != self.size:
            return None
        t = self.unpack_time(payload)
        return t if abs(t) <= MAX_TIME else None

    def read_matrices(self, payload: bytes) -> list[FloatArray]:
        values = np.frombuffer(payload, "<f8")
        return [
            values[entries].reshape(shape)
            for entries, shape in zip(self._slices, self.shapes.values(), strict=True)
        ]

    def find_fault(self, payload: bytes) -> str | None:
        """Return the reason why `payload` is malformed or out of range, if it is."""
        if len(payload) != self.size:
            return f"it has {len(payload)} bytes, and stream.shapes needs {self.size}"
        if self.read_time(payload) is None:
            return f"t is not a number within ±{MAX_TIME:g}"
        for name, matrix in zip(self.shapes, self.read_matrices(payload), strict=True):
            if not (is_valid := abs(matrix) <= self._max_entry).all():
                row, column = np.argwhere(~is_valid)[0]
                return (
                    f"{format_entry_name(name, row, column)} is {matrix[row, column]:.3g}: "
                    f"it must be within ±{self._max_entry:g}"
                )
        return None
