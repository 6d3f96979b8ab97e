"""The supported equation forms, and the conversion of each to P X = Q."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from dcm.errors import InputError
from dcm.messages.complex_parts import stack_parts
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import Shape, ValueAndDerivative, format_entry_name, view_as_complex

MAX_DIMENSION = 1000

type LinearSystem = tuple[ValueAndDerivative, ValueAndDerivative]
"""P and Q of P X = Q."""


class Form(NamedTuple):
    """Both functions take one argument for each of `matrix_names`."""

    matrix_names: tuple[str, ...]
    formula: str
    compute_solution_shape: Callable[..., Shape]
    convert_to_linear: Callable[..., LinearSystem]
    operator_name: str = "P"
    """The name, in messages, of the matrix that must not be singular."""
    part_count: int = 1
    """The number of columns that each entry takes in the arguments of `convert_to_linear`: 2 if complex."""

    def format_entry_name(self, matrix_name: str, row: int, column: int) -> str:
        return format_entry_name(matrix_name, row, column // self.part_count)


def _compute_linear_shape(P: Shape, Q: Shape) -> Shape:
    if P[0] != Q[0]:
        raise InputError(f"P is {_format_shape(P)} and Q is {_format_shape(Q)}: Q must have {P[0]} rows")
    return P[1], Q[1]


def _convert_inverse(P: ValueAndDerivative) -> LinearSystem:
    sample_count, row_count, _ = P.value.shape
    identity = np.tile(np.eye(row_count), (sample_count, 1, 1))
    return P, ValueAndDerivative(identity, np.zeros_like(identity))


def _compute_sylvester_shape(A: Shape, B: Shape, C: Shape) -> Shape:
    for name, shape in ("A", A), ("B", B):
        if shape[0] != shape[1]:
            raise InputError(f"{name} is {_format_shape(shape)}: in A X + X B = C it must be square")
    shape = A[0], B[0]
    if shape != C:
        raise InputError(
            f"C is {_format_shape(C)}: with A {_format_shape(A)} and B {_format_shape(B)}, "
            f"it must be {_format_shape(shape)}"
        )
    if C[0] * C[1] > MAX_DIMENSION:
        raise InputError(
            f"X would be {_format_shape(C)}: a Sylvester equation is limited to {MAX_DIMENSION:,} unknowns"
        )
    return shape


def _convert_sylvester(A: ValueAndDerivative, B: ValueAndDerivative, C: ValueAndDerivative) -> LinearSystem:
    """With X and C flattened in row-major order, A X + X B = C is (A ⊗ I + I ⊗ Bᵀ) x = c."""
    sample_count, m, n = C.value.shape

    def compute_kronecker_sum(a: FloatArray, b: FloatArray) -> FloatArray:
        return np.asarray(np.kron(a, np.eye(n)) + np.kron(np.eye(m), b.mT), a.dtype)

    return (
        ValueAndDerivative(*map(compute_kronecker_sum, A, B, strict=True)),
        ValueAndDerivative(*(c.reshape(sample_count, m * n, 1) for c in C)),
    )


FORMS = {
    "linear": Form(("P", "Q"), "P X = Q", _compute_linear_shape, lambda P, Q: (P, Q)),
    "inverse": Form(("P",), "P X = I", lambda P: (P[1], P[0]), _convert_inverse),
    "sylvester": Form(
        ("A", "B", "C"), "A X + X B = C", _compute_sylvester_shape, _convert_sylvester, "A ⊗ I + I ⊗ Bᵀ"
    ),
}


def create_complex_form(form: Form) -> Form:
    """Return the variant of `form` that takes the float64 views of complex matrices."""
    return form._replace(convert_to_linear=partial(_convert_to_real_system, form), part_count=2)


def _convert_to_real_system(form: Form, *matrices: ValueAndDerivative) -> LinearSystem:
    """P X = Q is [[Re P, −Im P], [Im P, Re P]] [Re X; Im X] = [Re Q; Im Q].

    That preserves the norms of X and of the residual, and so least-squares and minimum-norm solutions. Each
    singular value of P occurs twice.
    """
    P, Q = form.convert_to_linear(*(ValueAndDerivative(*map(view_as_complex, matrix)) for matrix in matrices))
    real_P = (np.block([[array.real, -array.imag], [array.imag, array.real]]) for array in P)
    return ValueAndDerivative(*real_P), ValueAndDerivative(*map(stack_parts, Q))


def validate_shapes(form: Form, shapes: Mapping[str, Shape]) -> Shape:
    """Check that the form's matrices, `initial` and `truth` are compatible, and return the shape of X."""
    for name, shape in shapes.items():
        if max(shape) > MAX_DIMENSION:
            raise InputError(
                f"{name} is {_format_shape(shape)}: the limit is {MAX_DIMENSION:,} rows and columns each"
            )
    solution_shape = form.compute_solution_shape(*(shapes[name] for name in form.matrix_names))
    for name in "initial", "truth":
        if shapes.get(name, solution_shape) != solution_shape:
            raise InputError(
                f"{name} is {_format_shape(shapes[name])}: "
                f"it must have the shape of X, {_format_shape(solution_shape)}"
            )
    return solution_shape


def _format_shape(shape: Shape) -> str:
    return f"{shape[0]}×{shape[1]}"
