"""The simulated linear system, which is the default [data]."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from dcm.diffusion.sources.sample_source import (
    MAX_INPUTS,
    NodeVariances,
    SampleBlock,
    SampleSource,
    broadcast_to_nodes,
)
from dcm.diffusion.topology.graph import Graph
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.regression.data_settings import BoundedFloat
from dcm.settings import SettingsModel, create_union_validator

TrueWeights = Annotated[
    list[BoundedFloat] | list[list[BoundedFloat]],
    create_union_validator("a list of numbers up to 1e30, or one such list per cluster"),
]


class LinearSystemSettings(SettingsModel):
    """d = u'w + z, with white Gaussian u and z. A variance is one number, or one per node."""

    truth: TrueWeights = Field(default=[0.53, -0.41, 0.32])
    input_variance: NodeVariances = 1.0
    noise_variance: NodeVariances = 0.04
    spread: Annotated[float, Field(ge=0, le=1e30)] = 0.0

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        lengths = {len(row) if isinstance(row, list) else len(self.truth) for row in self.truth}
        if len(lengths) != 1 or not 1 <= min(lengths) <= MAX_INPUTS:
            raise InputError(f"truth needs 1 to {MAX_INPUTS} weights, and the same number for every cluster")
        if np.min(self.input_variance, initial=1.0) == 0:
            raise InputError("input_variance must be greater than 0: otherwise the weights are unobservable")
        return self

    def create_source(self, graph: Graph, random: np.random.Generator) -> SampleSource:
        cluster_truth = np.atleast_2d(np.array(self.truth, dtype=np.float64))
        if len(cluster_truth) not in (1, graph.cluster_count):
            raise InputError(
                f"data.truth has {len(cluster_truth)} rows, but the topology has {graph.cluster_count} "
                "cluster(s): give one row, or one per cluster"
            )
        truth = np.broadcast_to(cluster_truth, (graph.cluster_count, cluster_truth.shape[1]))[graph.clusters]
        offsets = random.standard_normal(truth.shape)
        offsets *= self.spread / np.linalg.norm(offsets, axis=1, keepdims=True)
        for cluster in range(graph.cluster_count if self.spread else 0):
            offsets[graph.clusters == cluster] -= offsets[graph.clusters == cluster].mean(axis=0)
        return LinearSource(
            truth=truth,
            optima=truth + offsets,
            input_variance=broadcast_to_nodes("input_variance", self.input_variance, graph),
            noise_variance=broadcast_to_nodes("noise_variance", self.noise_variance, graph),
        )


@dataclass(frozen=True)
class LinearSource:
    truth: FloatArray
    optima: FloatArray  # the weights that generate each node's data; their cluster mean is the truth
    input_variance: FloatArray
    noise_variance: FloatArray
    lower = -math.inf
    upper = math.inf

    @property
    def inputs(self) -> int:
        return int(self.truth.shape[1])

    @property
    def scale(self) -> float:
        return float(np.mean((self.optima**2).sum(axis=1) + self.noise_variance / self.input_variance))

    @property
    def zero_estimate_error(self) -> float:
        return float(np.mean((self.truth**2).sum(axis=1)))

    @property
    def typical_noise_variance(self) -> float:
        offset_power = ((self.optima - self.truth) ** 2).sum(axis=1)
        return float(np.median(self.noise_variance + self.input_variance * offset_power))

    @property
    def largest_eigenvalue(self) -> float:
        return float(self.input_variance.max())

    @property
    def trace(self) -> float:
        return self.inputs * self.largest_eigenvalue

    @property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        second_moment = self.largest_eigenvalue * np.eye(self.inputs)
        return second_moment, (self.inputs + 2) * self.largest_eigenvalue * second_moment

    def open_stream(self, random: np.random.Generator) -> Callable[[int], SampleBlock]:
        from dcm.numerics.jit import compile_function

        system = self.optima, np.sqrt(self.input_variance), np.sqrt(self.noise_variance)
        draw_samples = compile_function(_draw_samples, random, *system, np.empty((0, 0, 0)), np.empty((0, 0)))

        def generate_block(round_count: int) -> SampleBlock:
            regressors = np.empty((round_count, *self.truth.shape))
            measurements = np.empty((round_count, len(self.truth)))
            draw_samples(random, *system, regressors, measurements)
            return SampleBlock(regressors, measurements)

        return generate_block


def _draw_samples(
    random: np.random.Generator,
    optima: FloatArray,
    input_deviations: FloatArray,
    noise_deviations: FloatArray,
    regressors: FloatArray,
    measurements: FloatArray,
) -> None:
    for row in range(len(measurements)):
        for node in range(len(optima)):
            measurement = noise_deviations[node] * random.standard_normal()
            for i in range(optima.shape[1]):
                value = input_deviations[node] * random.standard_normal()
                regressors[row, node, i] = value
                measurement += value * optima[node, i]
            measurements[row, node] = measurement
