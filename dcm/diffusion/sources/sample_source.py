"""The interface of a sample source, and the settings that several sources share."""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field, model_validator

from dcm.diffusion.topology.graph import Graph
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.regression.data_settings import BoundedFloat
from dcm.settings import SettingsModel, create_union_validator

MAX_INPUTS = 1000

Variance = Annotated[float, Field(ge=0, le=1e60)]
NodeVariances = Annotated[
    Variance | list[Variance], create_union_validator("a number from 0 to 1e60, or a list of them")
]


class SampleBlock(NamedTuple):
    """The samples of consecutive rounds, indexed [round, node]. The caller may overwrite them."""

    regressors: FloatArray
    measurements: FloatArray  # NaN where a node has no sample; its regressor must still be finite
    noiseless: FloatArray | None = None  # the reference for predictions, if the source has no `truth`
    limits: FloatArray | None = None  # each sample's lower and upper limit, if they are not the source's


class SampleSource(Protocol):
    """The `prepare` trait of an adapt rule receives a source, so plug-ins depend on these properties."""

    @property
    def inputs(self) -> int:
        """The length of a regressor."""

    @property
    def truth(self) -> FloatArray | None:
        """The true weights of each node. The error metric is the MSD, or the EMSE if this is None."""

    @property
    def scale(self) -> float:
        """The order of magnitude of a node's initial squared error."""

    @property
    def zero_estimate_error(self) -> float:
        """The MSD or EMSE of w = 0, averaged over the nodes."""

    @property
    def typical_noise_variance(self) -> float:
        """The median over the nodes of the variance of d - u'w at the true weights."""

    @property
    def largest_eigenvalue(self) -> float:
        """The largest eigenvalue of E[uu'] at any node."""

    @property
    def trace(self) -> float:
        """The largest trace of E[uu'] at any node."""

    @property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        """E[uu'] and E[|u|^2 uu']."""

    @property
    def lower(self) -> float:
        """All readings are censored at this limit and at `upper`. Either may be infinite."""

    @property
    def upper(self) -> float: ...

    def open_stream(self, random: np.random.Generator) -> Callable[[int], SampleBlock]:
        """Return a function that generates the next `round_count` rounds of one trial.

        The samples do not depend on how the rounds are divided into blocks.
        """


class CensoringSettings(SettingsModel):
    """The measurement range of the sensors."""

    lower: BoundedFloat | None = None
    upper: BoundedFloat | None = None

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.lower is None else self.lower, math.inf if self.upper is None else self.upper

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.limits[0] >= self.limits[1]:
            raise InputError(f"lower = {self.lower:g} must be below upper = {self.upper:g}")
        return self


def broadcast_to_nodes(key: str, value: float | list[float], graph: Graph) -> FloatArray:
    """Return the setting `data.<key>` as an array with one entry per node."""
    node_count = len(graph.names)
    if isinstance(value, list) and len(value) != node_count:
        raise InputError(
            f"data.{key} has {len(value)} entries for {node_count} nodes: give one number, or one per node"
        )
    return np.full(node_count, value, dtype=np.float64)
