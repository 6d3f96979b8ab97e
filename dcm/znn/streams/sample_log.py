"""Every usable sample of a stream, and the X that it tested, for the checks that need the whole run."""

import struct
from collections.abc import Sequence

import numpy as np

from dcm.messages.serialization import encode_floats
from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.streamed.window import SampleWindow, StreamProblem
from dcm.znn.streams.row_log import RowLog

_PREFIX = struct.Struct("<ddd")
"""The round of X, its error, and its largest absolute entry."""


class SampleLog:
    """The SolutionLog of a run. A row is the prefix, the sample and X."""

    def __init__(self, problem: StreamProblem) -> None:
        self._problem = problem
        self._X_offset = _PREFIX.size + problem.layout.size
        self._rows = RowLog(self._X_offset // 8 + problem.initial.size)

    def __len__(self) -> int:
        return len(self._rows)

    def add_sample(self, payload: bytes, round_number: int, X: FloatArray, error: float) -> None:
        self._rows.append_row(_PREFIX.pack(round_number, error, abs(X).max()) + payload + encode_floats(X))

    def create_problem(self, anchor: bytes) -> StreamProblem:
        """Return the problem that reads any sample of the log, including later ones. The log is not empty."""
        return self._problem.bind_window(SampleWindow(self._get_payload, range(len(self)), anchor))

    def get_round_number(self, index: int) -> int:
        return int(_PREFIX.unpack_from(self._rows.read_row(index))[0])

    def read_series(self) -> Sequence[FloatArray]:
        """Return the errors and the magnitudes of X, and the times of the samples."""
        return list(np.ascontiguousarray(self._rows.map_rows()[:, 1:4].T))

    def replay_solutions(self, assessment: Assessment) -> None:
        for index in range(1, len(self)):
            row = self._rows.read_row(index)
            X = np.frombuffer(row, "<f8", offset=self._X_offset).reshape(self._problem.shape)
            assessment.add_solution(index, X, _PREFIX.unpack_from(row)[1])

    def _get_payload(self, index: int) -> bytes:
        return self._rows.read_row(index)[_PREFIX.size : self._X_offset]
