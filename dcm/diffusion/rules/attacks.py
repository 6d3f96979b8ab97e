"""Attacks on diffusion nodes. They act before signing, as a compromised sensor or link key would.

An attack maps standard normal draws, indexed [round, attacker, weight], to a `Forgery`.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from dcm.diffusion.topology.settings import NodeLabel
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.registry import Rule, diffusion_attack
from dcm.settings import SettingsModel

Magnitude = Annotated[float, Field(ge=0, le=1e300)]


class Forgery(NamedTuple):
    """The effect of an attack on a node.

    With `data`, the node measures d + u'data. With `offset`, each neighbour in its cluster receives
    scale psi + echo (the neighbour's own w) + offset instead of psi, with `confidence` times the precision.
    """

    data: FloatArray | None = None
    offset: FloatArray | None = None
    scale: float = 1.0
    echo: float = 0.0
    confidence: float = 1.0


def _scale_draws(draws: FloatArray, variance: float, norm: float | None) -> FloatArray:
    """Return Gaussian vectors with the given variance, or vectors of the given norm unless that is None."""
    factor: FloatArray = (
        np.sqrt(variance) if norm is None else norm / np.linalg.norm(draws, axis=-1, keepdims=True)
    )
    return factor * draws


@diffusion_attack
def false_data(draws: FloatArray, *, variance: Magnitude = 3.0, size: Magnitude | None = None) -> Forgery:
    """Inject false data into the measurement (eq. 8)."""
    return Forgery(data=_scale_draws(draws, variance, size))


@diffusion_attack
def link(draws: FloatArray, *, variance: Magnitude = 0.5, size: Magnitude | None = None) -> Forgery:
    """Add an offset to the transmitted estimate (eq. 9)."""
    return Forgery(offset=_scale_draws(draws, variance, size))


@diffusion_attack
def stealth(draws: FloatArray, *, variance: Magnitude = 1e-5, size: Magnitude | None = None) -> Forgery:
    """Send each neighbour its own estimate plus a small offset, which stays inside its trusted sphere."""
    return Forgery(offset=_scale_draws(draws, variance, size), scale=0.0, echo=1.0)


@diffusion_attack
def non_finite(draws: FloatArray) -> Forgery:
    """Send NaN and infinities of both signs."""
    return Forgery(offset=np.where(abs(draws) < 0.5, np.nan, np.copysign(np.inf, draws)))


@diffusion_attack(adapt=("tobit-newton",))
def overconfident(draws: FloatArray, *, factor: Annotated[float, Field(ge=1, le=1e30)] = 1e6) -> Forgery:
    """Claim `factor` times the information that the node has."""
    return Forgery(offset=0.0 * draws, confidence=factor)


class AttackSettings(SettingsModel):
    kind: str
    nodes: Annotated[list[NodeLabel], Field(min_length=1)]
    count: PositiveInt | None = None  # attackers drawn from `nodes` in each trial; default: all of them
    start: NonNegativeInt = 0
    ramp: Annotated[int, Field(ge=0, lt=2**63)] = 0  # rounds until the attack reaches its full size
    redraw: bool = False  # draw a new vector in every round instead of once per trial
    collude: bool = False  # all attackers use the same vector

    def get_rules(self) -> Sequence[Rule]:
        return (diffusion_attack[self.kind],)

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if self.count and self.count > len(self.nodes):
            raise InputError(f"count = {self.count}, but nodes lists only {len(self.nodes)} to draw from")
        return self
