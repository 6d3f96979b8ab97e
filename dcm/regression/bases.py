"""The built-in bases (functional links). A basis maps an input x to f_1(x) ... f_Q(x), with f_1 = x.

A basis function yields those arrays. Its traits are `order`, the default order, and `bounded`, which is
true if x must lie in [-1, 1].
"""

from collections.abc import Callable, Iterator

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.numerics.trigonometry import compute_sin_cos_pi
from dcm.registry import basis


def _evaluate_recurrence(
    x: FloatArray, order: int, recurrence: Callable[[int, FloatArray, FloatArray], FloatArray]
) -> Iterator[FloatArray]:
    """Yield f_1 ... f_order, where f_{p+1} = recurrence(p, x f_p, f_{p-1}) and f_0 = 1."""
    previous, current = np.ones_like(x), x
    yield x
    for p in range(1, order):
        previous, current = current, recurrence(p, x * current, previous)
        yield current


@basis
def linear(x: FloatArray, order: int) -> Iterator[FloatArray]:
    yield x


@basis(order=2, bounded=True)
def trigonometric(x: FloatArray, order: int) -> Iterator[FloatArray]:
    """x, then sin(p pi x) and cos(p pi x) for p = 1 ... order."""
    yield x
    sine, cosine = first_sine, first_cosine = compute_sin_cos_pi(x)
    for p in range(order):
        if p:
            sine, cosine = (
                sine * first_cosine + cosine * first_sine,
                cosine * first_cosine - sine * first_sine,
            )
        yield from (sine, cosine)


@basis(order=5, bounded=True)
def legendre(x: FloatArray, order: int) -> Iterator[FloatArray]:
    return _evaluate_recurrence(
        x, order, lambda p, product, previous: ((2 * p + 1) * product - p * previous) / (p + 1)
    )


@basis(order=5, bounded=True)
def chebyshev(x: FloatArray, order: int) -> Iterator[FloatArray]:
    return _evaluate_recurrence(x, order, lambda p, product, previous: 2 * product - previous)


@basis(order=5)
def hermite(x: FloatArray, order: int) -> Iterator[FloatArray]:
    """The probabilists' Hermite polynomials He."""
    return _evaluate_recurrence(x, order, lambda p, product, previous: product - p * previous)
