"""The terms of a regression: how inputs are expanded into regressors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product
from typing import Any

import numpy as np

import dcm.regression.bases  # noqa: F401 (registers the built-in bases)
from dcm.numerics.array_types import FloatArray
from dcm.registry import basis

CONSTANT_TERM = "const"
MAX_TERM_COUNT = 200
"""The limit on the weights of a second-order fit, whose state grows with their square."""
MAX_TERM_MAGNITUDE = 1e40


@dataclass(frozen=True)
class Expansion:
    """The regressor u = [1, f(x(n)), ..., f(x(n - taps + 1))].

    It has a single constant term: with one per tap, E[uu'] would be singular. A categorical input
    gives indicator terms, to which neither the basis nor the taps apply.
    """

    basis: str
    order: int
    taps: int
    parameters: Mapping[str, Any] = field(default_factory=dict)
    constant: bool = True
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The levels of each categorical input, by input index. The value of that input is a level's index."""

    @cached_property
    def function_count(self) -> int:
        """Q, the number of basis functions per input."""
        return self.evaluate_basis(np.zeros(1)).size

    def count_terms(self, input_count: int) -> int:
        numeric_count = (input_count - len(self.categories)) * self.function_count * self.taps
        return self.constant + numeric_count + sum(len(self._list_levels(index)) for index in self.categories)

    def _list_levels(self, input_index: int) -> range:
        """Return the levels that have a term. Level 0 is the reference, unless it replaces the constant."""
        replaces_constant = not self.constant and input_index == min(self.categories)
        return range(0 if replaces_constant else 1, len(self.categories[input_index]))

    def evaluate_basis(self, x: FloatArray) -> FloatArray:
        """Return f_1(x) ... f_Q(x), stacked along a new last axis."""
        return np.stack(list(basis[self.basis].function(x, self.order, **self.parameters)), axis=-1)

    def find_out_of_range(self, x: FloatArray) -> tuple[int, str] | None:
        """Return the index of the first value outside the domain of the basis, and the error text."""
        if not (basis[self.basis].traits.get("bounded") and (is_outside := abs(x) > 1).any()):
            return None
        return int(is_outside.argmax()), (
            f"is outside the range of the {self.basis} basis, -1 to 1: "
            'rescale the column, or use basis = "hermite", which is unbounded'
        )

    def get_term_names(self, input_names: Sequence[str]) -> list[str]:
        names = [CONSTANT_TERM] if self.constant else []
        for tap, (index, name) in product(range(self.taps), enumerate(input_names)):
            if index not in self.categories:
                tap_name = f"{name}[-{tap}]" if tap else name
                names += [f"f{q + 1}({tap_name})" if q else tap_name for q in range(self.function_count)]
            elif not tap:
                names += [f"{name}={self.categories[index][level]}" for level in self._list_levels(index)]
        return names

    @np.errstate(over="ignore", invalid="ignore")
    def build_regressors(self, x: FloatArray) -> FloatArray:
        """Expand inputs indexed [time, ..., input]. Taps that precede the first row are NaN."""
        basis_values = self.evaluate_basis(x)
        regressors = np.empty((*x.shape[:-1], self.count_terms(x.shape[-1])))
        regressors[..., : int(self.constant)] = 1.0
        start = int(self.constant)
        for tap, (is_categorical, indices) in product(range(self.taps), self._group_inputs(x.shape[-1])):
            if not is_categorical:
                width = len(indices) * self.function_count
                values = basis_values[..., indices[0] : indices[-1] + 1, :].reshape(*x.shape[:-1], width)
            elif tap:
                continue
            else:
                values = np.concatenate([self._build_indicators(x, index) for index in indices], axis=-1)
            columns = regressors[..., start : start + values.shape[-1]]
            columns[:tap], columns[tap:] = np.nan, values[: max(0, len(x) - tap)]
            start += values.shape[-1]
        return regressors

    def _group_inputs(self, input_count: int) -> list[tuple[bool, list[int]]]:
        """Group consecutive inputs by whether they are categorical, to copy their terms at once."""
        groups = groupby(range(input_count), lambda index: index in self.categories)
        return [(is_categorical, list(indices)) for is_categorical, indices in groups]

    def _build_indicators(self, x: FloatArray, input_index: int) -> FloatArray:
        levels = x[..., input_index, None]
        return np.where(np.isnan(levels), np.nan, levels == np.array(self._list_levels(input_index)))


def predict_latent(regressors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return u'w over the last axis. Unlike BLAS, this sums in the same order on every machine."""
    return np.asarray(sum(regressors[..., i] * weights[..., i] for i in range(regressors.shape[-1])))
