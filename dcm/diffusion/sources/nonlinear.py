"""The simulated nonlinear systems: y = sum_i h_i G(x(n - i)), with x uniform on [-1, 1]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dcm.diffusion.sources.sample_source import (
    MAX_INPUTS,
    CensoringSettings,
    NodeVariances,
    SampleBlock,
    broadcast_to_nodes,
)
from dcm.diffusion.topology.graph import Graph
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.normal_distribution import compute_exp
from dcm.regression.data_settings import BoundedFloat
from dcm.regression.terms import Expansion

# G of the "in-span" system: a basis, and the coefficients of its first five functions.
TRIGONOMETRIC_SYSTEM = Expansion("trigonometric", 2, 1), (0.8, 0.3, -0.3, 0.1, 0.2)
POLYNOMIAL_SYSTEM = Expansion("legendre", 5, 1), (1.0, 0.5, -0.4, 0.2, 0.1)

ImpulseResponse = Annotated[list[BoundedFloat], Field(min_length=1, max_length=1000)]


class NonlinearSystemSettings(CensoringSettings):
    system: Literal["in-span", "loudspeaker"]
    response: ImpulseResponse = Field([1.0, 0.6, -0.4, 0.2])
    noise_variance: NodeVariances = 0.04

    def create_source(self, graph: Graph, expansion: Expansion) -> NonlinearSource:
        noise_deviation = np.sqrt(broadcast_to_nodes("noise_variance", self.noise_variance, graph))
        source = NonlinearSource(self, expansion, noise_deviation, *self.limits)
        if source.inputs > MAX_INPUTS:
            raise InputError(
                f"estimator: order and taps give {source.inputs:,} weights, and the limit is {MAX_INPUTS:,}"
            )
        reading_bound = source.output_bound + 6 * noise_deviation.max()
        if source.lower >= reading_bound or source.upper <= -reading_bound:
            raise InputError(
                f"data: lower and upper censor every reading, since all lie within ±{reading_bound:.2g}"
            )
        return source


@dataclass(frozen=True)
class NonlinearSource:
    settings: NonlinearSystemSettings
    expansion: Expansion
    noise_deviation: FloatArray  # indexed by node
    lower: float
    upper: float
    truth = None

    @property
    def inputs(self) -> int:
        return self.expansion.count_terms(1)

    @property
    def output_bound(self) -> float:
        """An upper bound on |y|, since |G| < 1.5 in every system."""
        return 1.5 * sum(map(abs, self.settings.response))

    @property
    def scale(self) -> float:
        return self.output_bound**2 / 9 + float(np.mean(self.noise_deviation**2))

    @property
    def zero_estimate_error(self) -> float:
        """E[y^2], by the midpoint rule. The terms of y are independent."""
        distorted = self._apply_nonlinearity(np.linspace(-1, 1, 2001)[1::2])
        response = np.array(self.settings.response)
        return float((distorted.mean() * response.sum()) ** 2 + distorted.var() * (response**2).sum())

    @property
    def typical_noise_variance(self) -> float:
        return float(np.median(self.noise_deviation**2))

    @property
    def largest_eigenvalue(self) -> float:
        return float(np.linalg.eigvalsh(self.moments[0])[-1])

    @property
    def trace(self) -> float:
        return float(np.trace(self.moments[0]))

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        """Computed by Gauss-Legendre quadrature.

        The taps are independent, so the factor |u|^2 = 1 + sum |f|^2 reweights one tap's density at a time.
        """
        x, quadrature_weights = np.polynomial.legendre.leggauss(16 + 8 * self.expansion.order)
        f, taps, width = self.expansion.evaluate_basis(x), self.expansion.taps, self.expansion.function_count
        uniform_density = quadrature_weights / 2
        power = uniform_density * (f**2).sum(axis=1)

        def compute_second_moment(reweighted_tap: int | None) -> FloatArray:
            densities = [
                power / power.sum() if tap == reweighted_tap else uniform_density for tap in range(taps)
            ]
            mean = np.concatenate([[1.0], *(density @ f for density in densities)])
            moment = np.outer(mean, mean)
            for tap, density in enumerate(densities):
                block = slice(1 + tap * width, 1 + (tap + 1) * width)
                moment[block, block] = f.T * density @ f
            return moment

        second_moment = compute_second_moment(None)
        return second_moment, second_moment + power.sum() * sum(map(compute_second_moment, range(taps)))

    def _apply_nonlinearity(self, x: FloatArray) -> FloatArray:
        """Return G(x)."""
        if self.settings.system == "loudspeaker":
            from dcm.numerics.jit import compile_function

            distorted = x.copy()
            compile_function(_apply_loudspeaker_model, np.empty(0))(distorted.reshape(-1))
            return distorted
        is_trigonometric = self.expansion.basis == "trigonometric"
        expansion, coefficients = TRIGONOMETRIC_SYSTEM if is_trigonometric else POLYNOMIAL_SYSTEM
        f = expansion.evaluate_basis(x)
        return np.asarray(sum(coefficient * f[..., q] for q, coefficient in enumerate(coefficients)))

    def open_stream(self, random: np.random.Generator) -> Callable[[int], SampleBlock]:
        input_random, noise_random = random.spawn(2)
        response, node_count = self.settings.response, len(self.noise_deviation)
        max_delay = max(self.expansion.taps, len(response)) - 1
        x = input_random.uniform(-1, 1, (max_delay, node_count))

        def generate_block(round_count: int) -> SampleBlock:
            nonlocal x
            new_inputs = input_random.uniform(-1, 1, (round_count, node_count))
            x = np.concatenate([x[len(x) - max_delay :], new_inputs])
            distorted = self._apply_nonlinearity(x)
            y = np.asarray(sum(h * distorted[max_delay - i : len(x) - i] for i, h in enumerate(response)))
            # Rounding to single precision drops the last bits of a rare draw, which differ between machines.
            noise = self.noise_deviation * noise_random.standard_normal(y.shape).astype(np.float32)
            readings = np.clip(y + noise, self.lower, self.upper)
            return SampleBlock(self.expansion.build_regressors(x[..., None])[max_delay:], readings, y)

        return generate_block


def _apply_loudspeaker_model(x: FloatArray) -> None:
    for i in range(len(x)):
        q = 1.5 * x[i] - 0.3 * x[i] * x[i]
        x[i] = 2.0 / (1.0 + compute_exp(-(4.0 if q > 0.0 else 0.5) * q)) - 1.0
