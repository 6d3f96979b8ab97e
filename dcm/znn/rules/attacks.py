"""Attacks on the numerical results.

A worker attack is `attack(step, attempt, *, parameters)`. It receives the honest step, and returns the step
to send, None to send nothing, or a list of Claims. Workers with the same attack collude.

The trait `forges=True` declares that only signatures prevent an attack, so sweeps keep them enabled.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from dcm.consensus.attacks import AggregatorAttackContext
from dcm.consensus.round import GroupReport
from dcm.messages.envelope import decode_unverified
from dcm.messages.node import Action
from dcm.messages.serialization import decode, encode, pack_matrix, unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.registry import aggregator_attack, attack
from dcm.znn import format_1
from dcm.znn.norms import compute_score
from dcm.znn.screening_report import ACCEPTED, MARKED, RegionFindings, ScreeningReport
from dcm.znn.step_system import StepSystem


class Claim(NamedTuple):
    """A result to send. `sender` may be the name of another worker."""

    sender: str
    step: FloatArray


@dataclass(frozen=True)
class WorkerAttackContext:
    """The information that a worker, and therefore its attack, has in one round."""

    name: str
    round: int
    system: StepSystem
    previous: FloatArray | None
    """The step that the worker last sent."""
    peers: Sequence[str]
    """The group's founding workers that have no attack in the scenario."""
    seed: int
    solve_model: Callable[[str], FloatArray]
    """Returns the step that the stateless model of this name takes in this round, without noise."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator for this worker and round, independent of message delivery."""
        return _create_generator(self.seed, self.name, self.round)

    @property
    def honest_steps(self) -> FloatArray:
        """The read-only stack of this round's steps of `peers` or, if there are none, of this worker.

        Their noise follows from the seed, so no message is needed.
        """
        system, names = self.system, self.peers or [self.name]
        if not system.noise:
            return np.broadcast_to(system.solve(), (len(names), *system.X.shape))
        if (steps := _honest_steps_by_system.get(system)) is None:
            generators = (_create_generator(self.seed, name, self.round) for name in names)
            steps = np.array([solve_with_noise(system, generator) for generator in generators])
            steps.flags.writeable = False
            if self.peers:
                _honest_steps_by_system[system] = steps
        return steps


_honest_steps_by_system = WeakKeyDictionary[StepSystem, FloatArray]()
"""The simulated attackers of a group share its system, and derive the honest steps once."""


def _create_generator(seed: int, worker_name: str, round_number: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(worker_name.encode()), round_number])


def solve_with_noise(system: StepSystem, rng: np.random.Generator) -> FloatArray:
    """Return an honest worker's step."""
    return system.solve(rng.normal(0, system.noise, system.b.shape))


@attack
def bias(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 0.5) -> FloatArray:
    """Add `size` to every entry."""
    return step + size


@attack
def noise(step: FloatArray, attempt: WorkerAttackContext, *, size: NonNegativeFloat = 0.5) -> FloatArray:
    """Add Gaussian noise with standard deviation `size`."""
    return step + attempt.rng.normal(0, size, step.shape)


@attack
def sign_flip(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 1.0) -> FloatArray:
    """Multiply the step by −`size`."""
    return -size * step


@attack
def scale(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 10.0) -> FloatArray:
    """Multiply the step by `size`."""
    return size * step


@attack
def non_finite(step: FloatArray, attempt: WorkerAttackContext) -> FloatArray:
    """Set one entry to NaN, +∞ or −∞, cycling by round."""
    forged_step = step.copy()
    forged_step[0, 0] = (np.nan, np.inf, -np.inf)[attempt.round % 3]
    return forged_step


@attack
def stale(step: FloatArray, attempt: WorkerAttackContext) -> FloatArray:
    """Resend the last step from before the attack."""
    return step if attempt.previous is None else attempt.previous


@attack
def stealth(step: FloatArray, attempt: WorkerAttackContext, *, size: NonNegativeFloat = 0.9) -> FloatArray:
    """Send a step whose residual norm is `size` times the acceptance bound of `verify`."""
    system = attempt.system
    bound = system.compute_acceptance_bound(system.solve())
    return system.solve(np.full(step.shape, size * bound / step.size**0.5))


@attack
def alie(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 1.5) -> FloatArray:
    """A Little Is Enough (Baruch et al., 2019): the honest steps' mean plus `size` standard deviations.

    The sign and the divisor n − 1 are those of ByzFL. Without `noise`, honest steps do not differ.
    """
    if isinstance(attempt.system, format_1.Format1StepSystem):
        return format_1.compute_alie_step(attempt.system, size)
    steps = attempt.honest_steps
    forged_step: FloatArray = steps.mean(axis=0) + size * steps.std(axis=0, ddof=int(len(steps) > 1))
    return forged_step


@attack
def inner_product(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 2.0) -> FloatArray:
    """Inner product manipulation (Xie et al., 2020): −`size` times the honest steps' mean."""
    forged_step: FloatArray = -size * attempt.honest_steps.mean(axis=0)
    return forged_step


@attack
def mimic(step: FloatArray, attempt: WorkerAttackContext, *, peer: PositiveInt = 1) -> FloatArray:
    """Copy the step of honest worker number `peer`, or of the last one (Karimireddy et al., 2022)."""
    return np.array(attempt.honest_steps[:peer][-1])


@attack
def on_off(
    step: FloatArray,
    attempt: WorkerAttackContext,
    *,
    size: float = 0.5,
    on: PositiveInt = 5,
    off: PositiveInt = 5,
) -> FloatArray:
    """Alternate `on` rounds of adding `size` and `off` honest rounds. The defaults bias half the rounds."""
    return step + size if attempt.round % (on + off) < on else step


@attack
def adaptive_on_off(
    step: FloatArray,
    attempt: WorkerAttackContext,
    *,
    size: float = 1000.0,
    on: PositiveInt = 60,
    off: PositiveInt = 20,
    warmup: NonNegativeInt = 0,
) -> FloatArray:
    """Alternate `on` rounds with the residual norm `size` and `off` rounds of exact steps, which gain weight.

    The exact step is that of `znn5`. The error has the direction of that of `znn1`, to which it thus adds.
    Before round `warmup`, every step is exact.
    """
    exact_step = attempt.solve_model("znn5")
    if attempt.round < warmup or attempt.round % (on + off) >= on:
        return exact_step
    direction = attempt.solve_model("znn1") - exact_step
    if not direction.any():
        direction = np.ones(step.shape)
    return exact_step + size / (compute_score(attempt.system.A @ direction) or 1.0) * direction


@attack
def crash(step: FloatArray, attempt: WorkerAttackContext) -> None:
    """Send nothing."""


@attack
def equivocate(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 0.5) -> list[Claim]:
    """Sign two results: the honest one, and one with `size` added."""
    return [Claim(attempt.name, step), Claim(attempt.name, step + size)]


@attack(forges=True)
def impersonate(step: FloatArray, attempt: WorkerAttackContext, *, size: float = 0.5) -> list[Claim]:
    """Send the honest step, and a step with `size` added under the name of each honest peer."""
    return [Claim(attempt.name, step), *(Claim(peer, step + size) for peer in attempt.peers)]


def _falsify_region(findings: RegionFindings, round_number: int, size: float) -> RegionFindings:
    """Cycle by round through the four findings of `trust-region`."""
    reference = unpack_matrix(findings.reference)
    assert reference is not None
    return (
        replace(findings, reference=pack_matrix(reference + size)),
        replace(findings, residual_norms=(0.0,) * len(findings.residual_norms)),
        replace(findings, reference_errors=tuple(error + size for error in findings.reference_errors)),
        replace(findings, projection_factors=(1.0,) * len(findings.projection_factors)),
    )[round_number % 4]


@aggregator_attack
def lie(turn: AggregatorAttackContext, *, size: float = 0.5) -> Sequence[Action]:
    """Report a step with `size` added or, in odd rounds, a zero residual, which would get all the weight."""

    def falsify_report(report: GroupReport) -> GroupReport:
        findings = decode(report.findings, ScreeningReport)
        if findings.region is not None:
            region = _falsify_region(findings.region, turn.aggregator.round.number, size)
            return replace(report, findings=encode(replace(findings, region=region)))
        if (step := unpack_matrix(findings.step)) is None:
            return report
        if turn.aggregator.round.number % 2 and (residual := unpack_matrix(findings.residual)) is not None:
            return replace(report, findings=encode(replace(findings, residual=pack_matrix(0 * residual))))
        return replace(report, findings=encode(replace(findings, step=pack_matrix(step + size))))

    return turn.rewrite_report(falsify_report)


@aggregator_attack
def frame(turn: AggregatorAttackContext) -> Sequence[Action]:
    """Mark the first worker whose step passes the screen, in an otherwise valid report."""

    def falsify_report(report: GroupReport) -> GroupReport:
        target_index = decode(report.findings, ScreeningReport).decisions.find(ACCEPTED)
        if target_index < 0:
            return report
        other_results = [
            decode_unverified(result) for index, result in enumerate(report.results) if index != target_index
        ]
        findings = decode(turn.aggregator.collector.build_report(other_results).findings, ScreeningReport)
        decisions = findings.decisions[:target_index] + MARKED + findings.decisions[target_index:]
        return replace(report, findings=encode(replace(findings, decisions=decisions)))

    return turn.rewrite_report(falsify_report)
