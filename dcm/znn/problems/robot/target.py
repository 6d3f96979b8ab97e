"""The target as six signals of time: x, y, z, roll, pitch and yaw. Without an orientation, angles are 0."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.tables import Table, normalize_name, project_table
from dcm.tables.measurements import read_required_numbers
from dcm.workload.scenario import PublishedFile
from dcm.znn.equation.parser import compile_matrices
from dcm.znn.equation.recorded_samples import differentiate_rows, find_time_column
from dcm.znn.equation.sampling_period import read_start_and_period
from dcm.znn.equation.time_series import ValueAndDerivative
from dcm.znn.problems.extrapolation import MAX_SAMPLE_COUNT, ExtrapolationWeights
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.problems.robot.urdf import MAX_MAGNITUDE

SIGNAL_NAMES = ("x", "y", "z", "roll", "pitch", "yaw")

_BLOCK_LENGTH = 256
_VALUES_PER_BLOCK = 2**17
_ESTIMATE_CACHE_SIZE = 128
"""Each of up to 64 groups can have its own weights, in each of two blocks."""
_MAX_ROUNDING_ERROR = 1e-9
"""The bound at a discontinuity is infinite, and would let `verify` accept any step."""
_ORIENTATION_COLUMN = re.compile(
    r"(.*[\W_])?(roll|pitch|yaw)([\W_].*)?|(q|r|quat(ernion)?|rot(ation)?|.*orientation)[\W_]?[wxyz]([\W_].*)?"
)
_ANGLE_TRIPLES = (("a", "b", "c"), ("phi", "theta", "psi"), ("alpha", "beta", "gamma"), ("w", "p", "r"))
_OTHER_UNIT = re.compile(
    r"\W*([mµμun](s|sec)|min|h|[mcdkµμu]m|in|inch|ft|°|deg|mrad|(milli|centi|micro|nano|minute|degree)\w*)\W*"
)


class Target(ABC):
    has_orientation: bool
    has_exact_derivatives = False
    period: float
    start_time = 0.0
    sample_count: int | None = None
    published_files: Mapping[str, PublishedFile] = {}

    def get_time(self, index: int) -> float:
        return self.start_time + index * self.period

    @abstractmethod
    def get_sample(self, index: int) -> ValueAndDerivative: ...

    @abstractmethod
    def extrapolate(self, index: int, weights: ExtrapolationWeights) -> FloatArray:
        """Estimate the signals one period after sample `index`, from the samples up to it."""

    def bound_rounding(self, index: int) -> float:
        """Bound the difference between two machines in the samples that `extrapolate` reads."""
        return 0.0

    def find_fault(self, index: int) -> str | None:
        return None

    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:  # noqa: B027
        """Prefetch the sample block that starts `lookahead_fraction` of a block after sample `index`."""


class _BlockTarget(Target):
    """Samples are computed in aligned blocks, so their bits do not depend on the order of requests."""

    def __init__(self, block_length: int) -> None:
        self.block_length = block_length
        self._get_block = lru_cache(8)(lambda block_index: self._evaluate(self._list_indices(block_index)))
        self._get_estimates = lru_cache(_ESTIMATE_CACHE_SIZE)(self._extrapolate_block)

    @override
    def get_sample(self, index: int) -> ValueAndDerivative:
        block_index, offset = divmod(index, self.block_length)
        values, rates = self._get_block(block_index)
        return ValueAndDerivative(values[offset], rates[offset])

    @override
    def extrapolate(self, index: int, weights: ExtrapolationWeights) -> FloatArray:
        block_index, offset = divmod(index, self.block_length)
        estimate: FloatArray = self._get_estimates(block_index, weights)[offset]
        return estimate

    @override
    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:
        self.get_sample(index + int(lookahead_fraction * self.block_length))

    @override
    def find_fault(self, index: int) -> str | None:
        values, rates = self.get_sample(index)
        for prefix, signals in ("", values), ("the rate of ", rates * self.period):
            if not (is_valid := abs(signals) <= MAX_MAGNITUDE).all():
                signal = int(is_valid.argmin())
                problem = "undefined" if np.isnan(signals[signal]) else "too large"
                time = self.get_time(index)
                return f"at t = {time:.14g}, {prefix}the target's {SIGNAL_NAMES[signal]} is {problem}"
        return None

    def _extrapolate_block(self, block_index: int, weights: ExtrapolationWeights) -> FloatArray:
        """Return one row for each sample of the block. No row depends on a later sample."""
        start, history_length = block_index * self.block_length, len(weights.values) - 1
        history = [self.get_sample(max(index, 0)) for index in range(start - history_length, start)]
        block = self._get_block(block_index)
        values, rates = map(np.vstack, zip(*history, block, strict=True))
        increments = np.zeros(block.value.shape)
        with np.errstate(all="ignore"):  # `find_fault` reports the samples that are not finite
            for lag, (value_weight, rate_weight) in enumerate(zip(*weights, strict=True)):
                rows = slice(history_length - lag, len(values) - lag)
                changes = values[rows] - block.value
                changes[:, 3:] -= 2 * np.pi * np.rint(changes[:, 3:] / (2 * np.pi))  # atan2 wraps an angle
                increments += value_weight * changes + rate_weight * rates[rows]
            estimates: FloatArray = block.value + increments
        estimates.flags.writeable = False
        return estimates

    def _list_indices(self, block_index: int) -> IntArray:
        return block_index * self.block_length + np.arange(self.block_length)

    @abstractmethod
    def _evaluate(self, indices: IntArray) -> ValueAndDerivative:
        """Return one row of six signals for each index."""


class ExpressionTarget(_BlockTarget):
    has_exact_derivatives = True

    def __init__(self, settings: RobotSettings, period: float) -> None:
        self.period, self.has_orientation = period, settings.rpy is not None
        columns = {"position": settings.position or (), "rpy": settings.rpy or (0, 0, 0)}
        matrices = tuple((key, tuple((entry,) for entry in entries)) for key, entries in columns.items())
        self._evaluator = compile_matrices(matrices, tuple((settings.define or {}).items()))
        self._get_rounding_bounds = lru_cache(8)(self._compute_rounding_bounds)
        super().__init__(max(1, min(_BLOCK_LENGTH, _VALUES_PER_BLOCK // self._evaluator.node_count)))

    @override
    def bound_rounding(self, index: int) -> float:
        return float(self._get_rounding_bounds(index // self.block_length)[index % self.block_length])

    @override
    def _evaluate(self, indices: IntArray) -> ValueAndDerivative:
        times = indices.astype(np.float64) * self.period
        return _join_signals(self._evaluator.evaluate_matrices(times, self._evaluator.shapes))

    def _compute_rounding_bounds(self, block_index: int) -> FloatArray:
        start = block_index * self.block_length
        times = np.arange(start - MAX_SAMPLE_COUNT + 1, start + self.block_length).clip(0) * self.period
        value_errors, rate_errors = _join_signals(self._evaluator.bound_errors(times, self._evaluator.shapes))
        errors = np.fmin((value_errors + self.period * rate_errors).max(axis=1), _MAX_ROUNDING_ERROR)
        return np.asarray(np.lib.stride_tricks.sliding_window_view(errors, MAX_SAMPLE_COUNT).max(axis=1))


class RecordedTarget(_BlockTarget):
    def __init__(self, file_name: str, content: bytes) -> None:
        table = Table(file_name, content, expected_columns=["t", "time", *SIGNAL_NAMES])
        time_column, columns = find_time_column(table), select_signal_columns(table)
        reject_other_units(table, [time_column, *columns])
        self.has_orientation, self.sample_count = len(columns) == len(SIGNAL_NAMES), len(table)
        self._signals = np.zeros((len(table), len(SIGNAL_NAMES)))
        for signal, column in enumerate(columns):
            self._signals[:, signal] = values = read_required_numbers(table, column)
            if abs(values).max() > MAX_MAGNITUDE:
                problem = f"is too large for a target: the limit is ±{MAX_MAGNITUDE:g}"
                raise table.create_cell_error(int(abs(values).argmax()), column, problem)
        self.start_time, self.period = read_start_and_period(table, time_column)
        self.published_files = {file_name: PublishedFile(*project_table(table, [time_column, *columns]))}
        super().__init__(_BLOCK_LENGTH)

    @override
    def _evaluate(self, indices: IntArray) -> ValueAndDerivative:
        rows = indices.clip(0, len(self._signals) - 1)
        values, rates = differentiate_rows(self.period, rows, *self._read_history(rows, 3)[..., None])
        return ValueAndDerivative(values[:, :, 0], rates[:, :, 0])

    @override
    def _extrapolate_block(self, block_index: int, weights: ExtrapolationWeights) -> FloatArray:
        return extrapolate_signals(
            self._read_history(self._list_indices(block_index), len(weights.values)), weights
        )

    def _read_history(self, indices: IntArray, count: int) -> FloatArray:
        rows = (indices - np.arange(count)[:, None]).clip(0, len(self._signals) - 1)
        return unwrap_history(self._signals[rows])


def _join_signals(matrices: Mapping[str, ValueAndDerivative]) -> ValueAndDerivative:
    pairs = zip(matrices["position"], matrices["rpy"], strict=True)
    return ValueAndDerivative(*(np.hstack(pair)[:, :, 0] for pair in pairs))


def select_signal_columns(table: Table) -> tuple[str, ...]:
    """An orientation under other names is an error, because the run would track only the position."""
    has_orientation = any(name in table for name in SIGNAL_NAMES[3:])
    columns = SIGNAL_NAMES if has_orientation else SIGNAL_NAMES[:3]
    if missing_columns := [name for name in columns if name not in table]:
        raise InputError(
            f"{table.name} has no column {missing_columns[0]}: a target has x, y and z in metres, "
            "and either all or none of roll, pitch and yaw in radians"
        )
    for column in () if has_orientation else table.columns:
        name = normalize_name(column)[:100]
        is_angle = any(name in names and all(map(table.__contains__, names)) for names in _ANGLE_TRIPLES)
        if is_angle or _ORIENTATION_COLUMN.fullmatch(name):
            raise InputError(
                f"{table.name}: column {column[:40]} appears to be an orientation: give it as the columns "
                "roll, pitch and yaw in radians, or delete it to track the position only"
            )
    return columns


def reject_other_units(table: Table, columns: Sequence[str]) -> None:
    """Times in milliseconds would loosen the velocity limits, and the run would not show it."""
    for row, column in product(table.unit_rows, columns):
        if _OTHER_UNIT.fullmatch((unit := row[table.get_column_index(column)][:40]).lower()):
            raise InputError(
                f"{table.name}: column {column} is in {unit}: a target needs seconds, metres and radians"
            )


def unwrap_history(history: FloatArray) -> FloatArray:
    """Remove the angles' jumps of 2π, and those of π where a logger keeps the pitch within ±π/2.

    The first axis is the lag, and the last the signal. The newest sample is unchanged, so that the result
    needs no sample from before `history`, which a stream does not have.
    """
    angles = history[..., 3:]
    if np.ptp(angles, axis=0).max() < 1:
        return history

    def measure_changes(current: FloatArray) -> FloatArray:
        return np.asarray(abs((current[1:] - angles[:-1] + np.pi) % (2 * np.pi) - np.pi).sum(axis=-1))

    equivalent_angles = angles * (1, -1, 1) + np.pi
    is_flipped = np.logical_xor.accumulate(measure_changes(equivalent_angles) < measure_changes(angles))
    earlier = np.where(is_flipped[..., None], equivalent_angles[1:], angles[1:])
    continuous = np.unwrap(np.concatenate([angles[:1], earlier]), axis=0)
    return np.concatenate([history[..., :3], continuous], axis=-1)


def extrapolate_signals(history: FloatArray, weights: ExtrapolationWeights) -> FloatArray:
    """Return the estimate from the result of `unwrap_history`, with weights that need no rates."""
    increments = (
        weight * (signals - history[0]) for weight, signals in zip(weights.values, history, strict=True)
    )
    estimates: FloatArray = history[0] + sum(increments)
    estimates.flags.writeable = False
    return estimates
