"""The interface between a `znn` run and the form of its [equation].

A problem is F(X, t) = 0, possibly within bounds. Sample k is at t = start + k·period, and round k computes
the X for sample k + 1 from samples up to k. All methods are pure, and accept indices in any order.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

from dcm.messages.complex_parts import PART_SUFFIXES
from dcm.numerics.array_types import FloatArray
from dcm.settings import SettingsModel
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.workload.scenario import PublishedFile
from dcm.znn.equation import Sample
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.box import Box
from dcm.znn.problems.extrapolation import ExtrapolationWeights, Intervals
from dcm.znn.step_system import StepFailure, StepSystem

type ModelOutput = tuple[FloatArray, FloatArray] | FloatArray
"""J and r of J θ = r, or θ itself."""


class ProblemInputs(NamedTuple):
    """What a problem needs of its scenario, besides the [equation] table."""

    period: float
    files: Mapping[str, bytes]
    stored_format: int = CURRENT_FORMAT
    round_count: int | None = None
    """None if the run uses all samples of a file."""
    seed: int = 0


class IntegralState(NamedTuple):
    """The values from earlier rounds that the workers of a group with integral feedback need."""

    integral: FloatArray
    candidate: FloatArray | None
    """The group's candidate of the previous round, if its F is to be added to `integral`."""


class LocalEquation(Protocol):
    """A problem as a model sees it: linear around the point X, at sample `index` and earlier ones."""

    index: int
    X: FloatArray

    def get_error(self) -> FloatArray:
        """Return F(X) at sample `index`."""

    def get_sample(self, index: int, /) -> Sample: ...

    def predict_system(self, weights: ExtrapolationWeights, /) -> tuple[FloatArray, FloatArray]:
        """Return the estimates of J and −F(X) at the next sample."""


class Model(Protocol):
    """A group's model and activation, bound to their parameters."""

    name: str
    iteration_count: int
    is_arithmetic: bool
    has_linear_activation: bool
    has_state: bool
    disturbance: Callable[[float], complex] | None

    def bind_intervals(self, intervals: Intervals) -> Model: ...

    def apply_activation(self, scale: float, error: FloatArray) -> FloatArray: ...

    def run(
        self, equation: LocalEquation, integral: FloatArray | None, activation_scale: float = 1.0
    ) -> ModelOutput: ...

    def compute_state(
        self, equation: LocalEquation, integral: FloatArray | None, activation_scale: float = 1.0
    ) -> FloatArray: ...


class Problem(ABC):
    settings_type: ClassVar[type[SettingsModel]]
    """The schema of its [equation] table."""
    error_label: ClassVar[str]
    """The name of `compute_error` in figures."""
    is_linear: ClassVar[bool] = False
    """A linear problem needs neither Newton iterations nor anti-windup."""

    period: float
    initial: FloatArray
    """Read-only, with the shape of X, and identical on every machine."""
    solution_shape: tuple[int, int]
    """The shape in which X is recorded."""
    residual_shape: tuple[int, int]
    """The shape of F."""
    stored_format = CURRENT_FORMAT
    noise = 0.0
    is_complex = False
    """If set, X, F and `solution_shape` have the rows of the real part, then those of the imaginary part."""
    has_truth = False
    has_exact_derivatives = True
    max_round_count: int | None = None
    """Set if the samples are recorded. `period` is then that of the file."""
    disturbance: Callable[[float], complex] | None = None
    """τ d(t), which a round adds to each entry of b. The scenario sets it: all forms have the key."""

    @abstractmethod
    def __init__(self, settings: Any, inputs: ProblemInputs) -> None:
        """`settings` is a `settings_type`. Raises InputError."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of X and of a step."""
        return self.initial.shape

    def get_time(self, index: int) -> float:
        return index * self.period

    def bound_disturbance(self, index: int) -> float:
        """Return the norm of what the disturbance adds to F in round `index`."""
        if not self.disturbance:
            return 0.0
        increment = self.disturbance(self.get_time(index))
        entry_count = math.prod(self.residual_shape) // (1 + self.is_complex)
        return math.hypot(increment.real, increment.imag) * math.sqrt(entry_count)

    @abstractmethod
    def evaluate(self, index: int, X: FloatArray) -> FloatArray:
        """Return F(X) at sample `index`. Outside the domain of F, some entries are not finite."""

    @abstractmethod
    def create_system(
        self, model: Model, index: int, X: FloatArray, integral_state: IntegralState | None
    ) -> StepSystem:
        """Return the system that the workers of a group with this model solve in round `index`."""

    def get_step_box(self, X: FloatArray) -> Box | None:
        """Return the bounds on the solution that follows X. They must be identical on every machine."""
        return None

    def project_residual(self, F: FloatArray, candidate: FloatArray) -> FloatArray:
        """Return the R by which a candidate is weighted. It must be identical on every machine."""
        return F

    @abstractmethod
    def compute_error(self, index: int, X: FloatArray) -> float:
        """Return the value of the column `error`."""

    @abstractmethod
    def bound_residual_rounding(self, index: int, X: FloatArray) -> float:
        """Bound the difference between two machines in each entry of `evaluate(index, X)`."""

    @abstractmethod
    def bound_error_rounding(self, index: int, X: FloatArray, error: float) -> tuple[float, float]:
        """Bound the difference between two machines in `error` and `solution_error`, for a condensed X."""

    def bound_candidate_rounding(self, index: int, X: FloatArray) -> float:
        """Bound the difference between two machines in `compute_error(index, X)`."""
        return self.bound_error_rounding(index, self.condense_solution(X), self.compute_error(index, X))[0]

    def condense_solution(self, X: FloatArray) -> FloatArray:
        """Return the column that `bound_error_rounding` needs of X. An audit keeps one for each round."""
        return X

    def find_fault(self, index: int) -> str | None:
        """Return the reason why no run can advance to sample `index`, if there is one."""
        return None

    def describe_step_failure(self, index: int, failure: StepFailure, X: FloatArray) -> str:
        """Describe why round `index` has no step. X is the point from which the failed step starts."""
        return f"at t = {self.get_time(index):.14g}, {failure.value}"

    def find_solution_fault(self, index: int, X: FloatArray) -> str | None:
        """Return the reason why a run cannot continue from X at sample `index`, if there is one."""
        return None

    def is_solution_below(self, limit: float, index: int) -> bool:
        """Return whether the exact solution is known to be below `limit` in all samples up to `index`."""
        return False

    def compute_exact_solution(self, index: int, X: FloatArray) -> FloatArray | None:
        """Return `truth`, or else the solution near X, with `solution_shape` and NaN for unknown entries.

        The result is None if the form has no unique solution.
        """
        return None

    def compute_solution_error(self, index: int, X: FloatArray) -> float:
        """Return the distance of X from `truth`, which the problem must have."""
        raise NotImplementedError

    def get_entry_name(self, entry_index: int) -> str:
        """Return the name in figures of an entry of X, counted from 0 in row-major order."""
        part, row, column = self._locate_entry(entry_index)
        return f"{('Re ', 'Im ')[part] if self.is_complex else ''}X({row},{column})"

    def get_entry_column(self, entry_index: int) -> str:
        """Return the name of that entry in rounds.csv and nodes.csv."""
        part, row, column = self._locate_entry(entry_index)
        return f"X_{row}_{column}{PART_SUFFIXES[part] if self.is_complex else ''}"

    def _locate_entry(self, entry_index: int) -> tuple[int, int, int]:
        """Return 1 for an imaginary part and 0 otherwise, then the one-based row and column."""
        row, column = divmod(entry_index, self.solution_shape[1])
        part, row = divmod(row, self.solution_shape[0] // 2) if self.is_complex else (0, row)
        return part, row + 1, column + 1

    def create_assessment(self, round_count: int) -> Assessment:
        return Assessment()

    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        """Return a sentence for each reason not to rely on the result, from the form's summary fields."""
        return []

    def get_published_files(self) -> Mapping[str, PublishedFile]:
        """Return the data files that a run directory needs, by their names in `ProblemInputs.files`."""
        return {}

    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:  # noqa: B027
        """Prefetch the sample block that starts `lookahead_fraction` of a block after sample `index`."""

    def estimate_cache_size(self) -> int:
        """Return the size of the cached samples in bytes."""
        return 0
