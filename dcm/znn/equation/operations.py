"""The operations that an expression may use, each with its derivative rule.

Derivatives use forward-mode differentiation. Complex-step differentiation would need less code, but it is
wrong for abs, and it gives a finite value instead of NaN for the root or logarithm of a negative number.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.numerics.array_types import FloatArray


class Operation(NamedTuple):
    """`differentiate` takes the result y, then each operand followed by its derivative."""

    ufunc: np.ufunc
    differentiate: Callable[..., FloatArray]
    mpmath_name: str | None = None
    """Set for each function of libm, whose last bits depend on the machine."""

    @property
    def is_reproducible(self) -> bool:
        """Whether equal operands give the same result and derivative on every machine."""
        return self.mpmath_name is None


def _differentiate_power(
    y: FloatArray, a: FloatArray, da: FloatArray, b: FloatArray, db: FloatArray
) -> FloatArray:
    # A term with a zero factor must not contribute NaN: t**2 needs no log(t), and t**0 no 1/t.
    base_term = np.where(b == 0, 0.0, b * a ** (b - 1) * da)
    exponent_term = np.where((db == 0) | (y == 0), 0.0, y * np.log(a) * db)
    return np.where((a == 0) & (da == 0) & (db != 0), 0.0, base_term) + exponent_term


def _differentiate_max(
    y: FloatArray, a: FloatArray, da: FloatArray, b: FloatArray, db: FloatArray
) -> FloatArray:
    # Where a == b, use the right derivative, because the next round is at a later time.
    return np.where(a == b, np.maximum(da, db), np.where(a > b, da, db))


OPERATORS = {
    "+": Operation(np.add, lambda y, a, da, b, db: da + db),
    "-": Operation(np.subtract, lambda y, a, da, b, db: da - db),
    "*": Operation(np.multiply, lambda y, a, da, b, db: da * b + a * db),
    "/": Operation(np.divide, lambda y, a, da, b, db: (da - y * db) / b),
    "**": Operation(np.power, _differentiate_power, "power"),
    "negate": Operation(np.negative, lambda y, a, da: -da),
}

FUNCTIONS = {
    "sin": Operation(np.sin, lambda y, a, da: np.cos(a) * da, "sin"),
    "cos": Operation(np.cos, lambda y, a, da: -np.sin(a) * da, "cos"),
    "tan": Operation(np.tan, lambda y, a, da: (1 + y * y) * da, "tan"),
    "exp": Operation(np.exp, lambda y, a, da: y * da, "exp"),
    "log": Operation(np.log, lambda y, a, da: da / a, "log"),
    "log2": Operation(np.log2, lambda y, a, da: da / (a * np.log(2)), "log2"),
    "log10": Operation(np.log10, lambda y, a, da: da / (a * np.log(10)), "log10"),
    "sqrt": Operation(np.sqrt, lambda y, a, da: da / (2 * y), "sqrt"),
    "abs": Operation(np.absolute, lambda y, a, da: _differentiate_max(y, a, da, -a, -da)),
    "sign": Operation(np.sign, lambda y, a, da: np.zeros_like(y)),
    "min": Operation(np.minimum, lambda y, a, da, b, db: -_differentiate_max(y, -a, -da, -b, -db)),
    "max": Operation(np.maximum, _differentiate_max),
    "hypot": Operation(np.hypot, lambda y, a, da, b, db: a / y * da + b / y * db, "hypot"),
    "sinh": Operation(np.sinh, lambda y, a, da: np.cosh(a) * da, "sinh"),
    "cosh": Operation(np.cosh, lambda y, a, da: np.sinh(a) * da, "cosh"),
    "tanh": Operation(np.tanh, lambda y, a, da: da / np.cosh(a) ** 2, "tanh"),
    "asin": Operation(np.arcsin, lambda y, a, da: da / np.sqrt((1 - a) * (1 + a)), "asin"),
    "acos": Operation(np.arccos, lambda y, a, da: -da / np.sqrt((1 - a) * (1 + a)), "acos"),
    "atan": Operation(np.arctan, lambda y, a, da: da / (1 + a * a), "atan"),
    "atan2": Operation(np.arctan2, lambda y, a, da, b, db: (b * da - a * db) / (a * a + b * b), "atan2"),
    "asinh": Operation(np.arcsinh, lambda y, a, da: da / np.hypot(1, a), "asinh"),
    "acosh": Operation(np.arccosh, lambda y, a, da: da / np.sqrt((a - 1) * (a + 1)), "acosh"),
    "atanh": Operation(np.arctanh, lambda y, a, da: da / ((1 - a) * (1 + a)), "atanh"),
}
FUNCTIONS |= {f"arc{name[1:]}": FUNCTIONS[name] for name in FUNCTIONS if name[0] == "a" and name != "abs"}
FUNCTIONS |= {"ln": FUNCTIONS["log"], "pow": OPERATORS["**"]}

CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e}


def find_constant_results(
    operation: Operation, arguments: Sequence[FloatArray], is_constant: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return where the result is constant on an interval that begins at the time of evaluation.

    `arguments` has each operand followed by its derivative, and `is_constant` has this mask for each operand.
    A zero derivative is not sufficient: that of t² is 0 at t = 0, where sqrt(t²) has the slope 1.
    """
    result = np.asarray(is_constant.all(axis=0))
    if operation.ufunc in (np.maximum, np.minimum):
        sign = 1 if operation.ufunc is np.maximum else -1
        a, da, b, db = arguments
        difference = sign * np.where(a == b, da - db, a - b)
        result |= (is_constant[0] & (difference > 0)) | (is_constant[1] & (difference < 0))
    return result
