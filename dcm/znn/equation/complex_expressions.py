"""Complex arithmetic, expanded into the real operations of an expression graph.

Derivatives, rounding bounds, the search for poles and reproducible evaluation therefore apply unchanged.
Multivalued functions have the principal values of numpy, and treat a zero part as +0 on a branch cut.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dcm.errors import InputError
from dcm.znn.equation.expression_graph import ExpressionGraph
from dcm.znn.equation.operations import FUNCTIONS, OPERATORS, Operation

_MAX_EXPANDED_EXPONENT = 1024

_MODULUS = FUNCTIONS["hypot"]._replace(
    differentiate=lambda y, a, da, b, db: np.where(y == 0, np.hypot(da, db), a / y * da + b / y * db)
)
"""Like the real `abs`, it has its right derivative at 0."""


@dataclass(frozen=True, slots=True)
class _Real:
    """A node whose operators add nodes, except where an operand of exactly 0 or 1 determines the result."""

    graph: ExpressionGraph
    node: int

    @property
    def constant(self) -> float | None:
        return None if self.node in self.graph.inexact_constants else self.graph.constants.get(self.node)

    def create_constant(self, value: float) -> _Real:
        return _Real(self.graph, self.graph.add_constant(value))

    def apply(self, operation: Operation | str, *others: _Real) -> _Real:
        if isinstance(operation, str):
            operation = FUNCTIONS.get(operation) or OPERATORS[operation]
        nodes = (operand.node for operand in (self, *others))
        return _Real(self.graph, self.graph.add_operation(operation, *nodes))

    def __neg__(self) -> _Real:
        return self if self.constant == 0 else self.apply("negate")

    def __add__(self, other: _Real) -> _Real:
        return other if self.constant == 0 else self if other.constant == 0 else self.apply("+", other)

    def __sub__(self, other: _Real) -> _Real:
        return -other if self.constant == 0 else self if other.constant == 0 else self.apply("-", other)

    def __mul__(self, other: _Real) -> _Real:
        if self.constant == 0 or other.constant == 1:
            return self
        return other if other.constant == 0 or self.constant == 1 else self.apply("*", other)

    def __truediv__(self, other: _Real) -> _Real:
        return self.apply("/", other)


@dataclass(frozen=True, slots=True)
class ComplexNode:
    real: _Real
    imag: _Real

    def create_constant(self, value: complex) -> ComplexNode:
        return create_complex_constant(self.real.graph, value)

    def conjugate(self) -> ComplexNode:
        return ComplexNode(self.real, -self.imag)

    def scale(self, factor: complex) -> ComplexNode:
        return self * self.create_constant(factor)

    def compute_modulus(self) -> _Real:
        return self.real.apply(_MODULUS, self.imag)

    def compute_angle(self) -> _Real:
        zero = self.real.create_constant(0.0)  # −0 + 0 is +0
        return self.imag.apply("+", zero).apply("atan2", self.real.apply("+", zero))

    def __neg__(self) -> ComplexNode:
        return ComplexNode(-self.real, -self.imag)

    def __add__(self, other: ComplexNode) -> ComplexNode:
        return ComplexNode(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: ComplexNode) -> ComplexNode:
        return ComplexNode(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: ComplexNode) -> ComplexNode:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return ComplexNode(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: ComplexNode) -> ComplexNode:
        if other.imag.constant == 0:
            return self.divide_by_real(other.real)
        modulus = other.compute_modulus()  # its square could overflow
        return (self * other.conjugate().divide_by_real(modulus)).divide_by_real(modulus)

    def divide_by_real(self, divisor: _Real) -> ComplexNode:
        return ComplexNode(self.real / divisor, self.imag / divisor)


type Value = int | ComplexNode
"""The node of a real expression, or the two nodes of a complex one."""


def create_complex_constant(graph: ExpressionGraph, value: complex) -> ComplexNode:
    return ComplexNode(*(_Real(graph, graph.add_constant(part + 0.0)) for part in (value.real, value.imag)))


def convert_to_complex(graph: ExpressionGraph, value: Value) -> ComplexNode:
    if isinstance(value, ComplexNode):
        return value
    return ComplexNode(_Real(graph, value), _Real(graph, graph.add_constant(0.0)))


def _create_from_polar(modulus: _Real, angle: _Real) -> ComplexNode:
    return ComplexNode(modulus * angle.apply("cos"), modulus * angle.apply("sin"))


def _add_exp(z: ComplexNode) -> ComplexNode:
    return _create_from_polar(z.real.apply("exp"), z.imag)


def _add_log(z: ComplexNode) -> ComplexNode:
    return ComplexNode(z.compute_modulus().apply("log"), z.compute_angle())


def _add_power(base: ComplexNode, exponent: ComplexNode) -> ComplexNode:
    if exponent.imag.constant != 0:
        return _add_exp(exponent * _add_log(base))
    count = exponent.real.constant
    if count is None or not count.is_integer() or abs(count) > _MAX_EXPANDED_EXPONENT:
        modulus = base.compute_modulus().apply("**", exponent.real)
        return _create_from_polar(modulus, exponent.real * base.compute_angle())
    result = one = base.create_constant(1)
    factor = one / base if count < 0 else base
    for bit in f"{int(abs(count)):b}":  # unlike the polar form, a product is differentiable at base = 0
        result = result * result * (factor if bit == "1" else one)
    return result


def _add_sqrt(z: ComplexNode) -> ComplexNode:
    return _add_power(z, z.create_constant(0.5))


def _add_sinh(z: ComplexNode) -> ComplexNode:
    x, y = z.real, z.imag
    return ComplexNode(x.apply("sinh") * y.apply("cos"), x.apply("cosh") * y.apply("sin"))


def _add_cosh(z: ComplexNode) -> ComplexNode:
    x, y = z.real, z.imag
    return ComplexNode(x.apply("cosh") * y.apply("cos"), x.apply("sinh") * y.apply("sin"))


def _add_tanh(z: ComplexNode) -> ComplexNode:
    """sinh z / cosh z, with both divided by cosh x so that neither overflows."""
    tanh, cos, sin = z.real.apply("tanh"), z.imag.apply("cos"), z.imag.apply("sin")
    return ComplexNode(tanh * cos, sin) / ComplexNode(cos, tanh * sin)


# The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987). On a cut, 1 − z
# has the imaginary part −0, so f(1 − z) is written as the conjugate of f(1 − z̄).
def _add_asin(z: ComplexNode) -> ComplexNode:
    one = z.create_constant(1)
    left, right = _add_sqrt(one - z.conjugate()), _add_sqrt(one + z)
    real = z.real.apply("atan2", (left.conjugate() * right).real)
    return ComplexNode(real, (left * right).imag.apply("asinh"))


def _add_acosh(z: ComplexNode) -> ComplexNode:
    one = z.create_constant(1)
    left, right = _add_sqrt(z - one), _add_sqrt(z + one)
    half_angle = left.imag.apply("atan2", right.real)
    return ComplexNode((left.conjugate() * right).real.apply("asinh"), half_angle + half_angle)


def _add_atanh(z: ComplexNode) -> ComplexNode:
    one = z.create_constant(1)
    return (_add_log(one + z) - _add_log(one - z.conjugate()).conjugate()).scale(0.5)


def _rotate_function(function: Callable[[ComplexNode], ComplexNode]) -> Callable[[ComplexNode], ComplexNode]:
    """Return z ↦ −j f(j z), which converts between an odd circular function and its hyperbolic one."""
    return lambda z: function(z.scale(1j)).scale(-1j)


_RULES: dict[np.ufunc, Callable[..., ComplexNode | _Real]] = {
    np.add: ComplexNode.__add__,
    np.subtract: ComplexNode.__sub__,
    np.multiply: ComplexNode.__mul__,
    np.divide: ComplexNode.__truediv__,
    np.negative: ComplexNode.__neg__,
    np.power: _add_power,
    np.sqrt: _add_sqrt,
    np.exp: _add_exp,
    np.log: _add_log,
    np.log2: lambda z: _add_log(z).scale(1.4426950408889634),
    np.log10: lambda z: _add_log(z).scale(0.4342944819032518),
    np.absolute: ComplexNode.compute_modulus,
    np.sign: lambda z: _create_from_polar(z.compute_modulus().apply("sign"), z.compute_angle()),
    np.sin: _rotate_function(_add_sinh),
    np.cos: lambda z: _add_cosh(z.scale(1j)),
    np.tan: _rotate_function(_add_tanh),
    np.sinh: _add_sinh,
    np.cosh: _add_cosh,
    np.tanh: _add_tanh,
    np.arcsin: _add_asin,
    np.arccos: lambda z: z.create_constant(math.pi / 2) - _add_asin(z),
    np.arctan: _rotate_function(_add_atanh),
    np.arcsinh: _rotate_function(_add_asin),
    np.arccosh: _add_acosh,
    np.arctanh: _add_atanh,
}

COMPLEX_FUNCTIONS: dict[str, Callable[[ComplexNode], ComplexNode | _Real]] = {
    "conj": ComplexNode.conjugate,
    **dict.fromkeys(("real", "re"), lambda z: z.real),
    **dict.fromkeys(("imag", "im"), lambda z: z.imag),
    **dict.fromkeys(("angle", "arg"), ComplexNode.compute_angle),
}
"""Unlike the names of FUNCTIONS, these are not reserved: a scenario may define them as terms."""


def add_complex_operation(graph: ExpressionGraph, operation: Operation, *operands: Value) -> Value:
    if operation.ufunc not in _RULES:
        raise InputError(
            "min, max, atan2 and hypot need real arguments: use real(...), imag(...) or abs(...)"
        )
    result = _RULES[operation.ufunc](*(convert_to_complex(graph, operand) for operand in operands))
    return result if isinstance(result, ComplexNode) else result.node


def add_complex_function(graph: ExpressionGraph, name: str, operand: Value) -> Value:
    """Apply one of COMPLEX_FUNCTIONS. The conjugate of a real operand stays real."""
    if name == "conj" and not isinstance(operand, ComplexNode):
        return operand
    result = COMPLEX_FUNCTIONS[name](convert_to_complex(graph, operand))
    return result if isinstance(result, ComplexNode) else result.node
