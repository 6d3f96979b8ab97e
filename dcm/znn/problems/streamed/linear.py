"""A stream of the forms `linear`, `inverse` and `sylvester`."""

import math
import struct
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import chain
from typing import Any, Self, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.tables import Table
from dcm.znn.equation import EquationSettings
from dcm.znn.equation.forms import FORMS, validate_shapes
from dcm.znn.equation.sample_columns import find_matrix_columns
from dcm.znn.equation.time_series import iterate_entry_indices
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.linear.assessment import LinearAssessment
from dcm.znn.problems.linear.problem import LinearProblem
from dcm.znn.problems.linear.rounding import bound_solution_rounding
from dcm.znn.problems.linear.solution_scale import compute_sample_scale
from dcm.znn.problems.problem import IntegralState, Model, ProblemInputs
from dcm.znn.problems.streamed.conditioning import assess_conditioning, compute_preconditioner_scale
from dcm.znn.problems.streamed.equation import StreamEquation
from dcm.znn.problems.streamed.sample_layout import SampleLayout
from dcm.znn.problems.streamed.settings import StreamSettings
from dcm.znn.problems.streamed.window import SampleAssessment, SampleWindow, SolutionLog, StreamProblem
from dcm.znn.step_system import StepSystem

MAX_ENTRY = 1e30
"""With `conditioning.MIN_NORM`, it keeps a step from a bounded X below MAX_STEP_ENTRY for any sample."""

_SCALE = struct.Struct("<d")


class _DeferredAssessment(Assessment):
    """LinearAssessment needs the number of samples first, and memory for each, so it runs on the log."""

    def __init__(self, equation: StreamEquation, log: SolutionLog) -> None:
        self._equation, self._log = equation, log
        self._replayed: tuple[int, Assessment] | None = None

    @override
    def get_summary_fields(self) -> Mapping[str, Any]:
        return self._replay().get_summary_fields()

    @override
    def get_tolerance(self, name: str) -> float | None:
        return self._replay().get_tolerance(name) if name == "rounding_bound" else None

    @override
    def get_zero_error(self) -> float:
        return self._replay().get_zero_error()

    def _replay(self) -> Assessment:
        if self._replayed is None or self._replayed[0] != len(self._log):
            assessment = LinearAssessment(self._equation, len(self._log) - 1)
            self._log.replay_solutions(assessment)
            self._replayed = len(self._log), assessment
        return self._replayed[1]


class LinearStreamProblem(LinearProblem, StreamProblem):
    """The anchor is the preconditioner's scale, from the first sample that needs a preconditioner."""

    equation: StreamEquation

    def __init__(self, settings: EquationSettings, inputs: ProblemInputs, stream: StreamSettings) -> None:
        self._form = form = FORMS[settings.form]
        shapes = stream.get_shapes(
            form.matrix_names, f"{form.formula} needs {' and '.join(form.matrix_names)}"
        )
        self.layout = SampleLayout(shapes, MAX_ENTRY)
        try:
            validate_shapes(form, {**settings.compile_expressions().shapes, **shapes})
        except InputError as error:
            raise InputError(f"stream.shapes: {error}") from None
        self.column_names = [
            f"{name}_{row}_{column}" for name in shapes for row, column in iterate_entry_indices(shapes[name])
        ]
        settings = settings.model_copy(update={name: np.zeros(shapes[name]).tolist() for name in shapes})
        super().__init__(settings, inputs)
        if self.is_complex:
            raise InputError("equation.initial is complex, and a stream must be real")
        self._max_solution_scale = 0.0

    @override
    def select_columns(self, header: Table) -> Sequence[str]:
        names, columns = [], find_matrix_columns(header, self._form.matrix_names)
        if derivatives := [name for name in columns if name not in self.layout.shapes]:
            raise InputError(
                f"{header.name} has columns of {derivatives[0]}, and a stream takes its derivatives from "
                "the samples: remove or rename those columns"
            )
        for name, shape in self.layout.shapes.items():
            rows = columns[name]
            if (len(rows), len(rows[0])) != shape:
                raise InputError(
                    f"{header.name}: the columns of {name} form a {len(rows)}×{len(rows[0])} matrix, "
                    f"and stream.shapes.{name} is {list(shape)}"
                )
            for real, imaginary in chain.from_iterable(rows):
                if imaginary:
                    raise InputError(
                        f"{header.name}: {imaginary} is an imaginary part, and a stream must be real"
                    )
                names.append(real)
        return names

    @override
    def assess_sample(self, payload: bytes, anchor: bytes) -> SampleAssessment:
        P = self.equation.decode_sample(payload).P
        fault, needs_preconditioner = assess_conditioning(P, self._form.operator_name)
        if needs_preconditioner and not anchor:
            anchor = _SCALE.pack(compute_preconditioner_scale(P))
        return SampleAssessment(fault, anchor)

    @override
    def bind_window(self, window: SampleWindow) -> Self:
        problem = copy(self)
        scale = _SCALE.unpack(window.anchor)[0] if window.anchor else None
        problem.equation = problem.noise_free = self.equation.bind_window(window, scale)
        problem._latest_error = (-1, self.initial, self.initial)
        return problem

    @override
    def continue_from(self, previous: Self) -> None:
        scale = compute_sample_scale(self.equation, self.noise, self.equation.window.indices[-1])
        self._max_solution_scale = max(previous._max_solution_scale, scale)

    @override
    def is_solution_below(self, limit: float, index: int) -> bool:
        if self._max_solution_scale >= limit:
            return False
        rounding_bound = bound_solution_rounding(self.equation, index)
        return rounding_bound < limit or not math.isfinite(rounding_bound)

    @override
    def create_system(
        self, model: Model, index: int, X: FloatArray, integral_state: IntegralState | None
    ) -> StepSystem:
        model = model.bind_intervals(self.equation.window.list_intervals(index, self.period))
        return super().create_system(model, index, X, integral_state)

    @override
    def has_singular_crossing(self, index: int) -> bool:
        previous, latest = map(self.equation.get_decoded_sample, (index - 1, index))
        return previous.determinant_sign != latest.determinant_sign

    @override
    def create_log_assessment(self, log: SolutionLog) -> Assessment:
        return _DeferredAssessment(self.equation, log)

    @override
    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:
        """A stream's next sample does not exist yet."""

    @override
    def _build_equation(self, settings: EquationSettings, inputs: ProblemInputs) -> StreamEquation:
        return StreamEquation(settings, inputs.period, self.layout)
