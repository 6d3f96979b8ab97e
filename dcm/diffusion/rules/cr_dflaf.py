"""CR-DFLAF: a probit estimates the probability of censoring, and LMS fits the mean of the censored reading.

The updates are our reconstruction. The reading is shifted to t = d - lower (or upper - d, if that is the only
limit), so the probit z = u'alpha needs no sigma. With tau = (upper - lower) / sigma,

    E[t] = (Phi(z) - Phi(z - tau)) u'w + sigma (phi(z) - phi(z - tau)) + (upper - lower) Phi(z - tau)

A node shares w and its probit (alpha, sigma, tau). With a per-node sigma, the probit is in `node.memory`.
"""

import math
from typing import Any, Literal

from pydantic import PositiveFloat

from dcm.diffusion.kernel_types import NodeState, RuleDimensions, Sample
from dcm.diffusion.rules.lms import compute_normalized_step, resolve_step
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.errors import InputError
from dcm.numerics.aliasing import assume_no_alias
from dcm.numerics.normal_distribution import compute_exp, evaluate_normal
from dcm.numerics.vector_operations import compute_two_dot_products, copy_vector
from dcm.registry import adapt_rule

MIN_TAU = 0.1


def _resolve_arguments(arguments: dict[str, Any], source: SampleSource) -> dict[str, Any]:
    if isinstance(source, FileSource):
        _check_file(source)
    if math.isinf(source.lower) and math.isinf(source.upper):
        raise InputError(
            'adapt = "cr-dflaf" requires censored readings: set data.lower or data.upper, or use "lms"'
        )
    probit_step = arguments["probit_step"] or compute_normalized_step(0.5, source)
    return resolve_step(arguments, source) | {"probit_step": probit_step}


def _check_file(source: FileSource) -> None:
    """The rule shifts every reading by one limit, and the constant term undoes the shift."""
    if source.has_row_limits:
        raise InputError(
            f'adapt = "cr-dflaf" requires the same limits in all rows, and {source.settings.file} has '
            'per-row limits: use "tobit-newton"'
        )
    shift = source.upper if math.isinf(source.lower) else source.lower
    if not source.expansion.constant and math.isfinite(shift) and shift:
        raise InputError(
            f'adapt = "cr-dflaf" with a limit of {shift:g} requires data.constant = true: use "tobit-newton"'
        )


def _has_per_node_sigma(dimensions: RuleDimensions) -> bool:
    return bool(dimensions.settings["sigma"] == "per-node")


def _get_shared_length(dimensions: RuleDimensions) -> int:
    return dimensions.inputs if _has_per_node_sigma(dimensions) else 2 * dimensions.inputs + 2


def _count_multiplications(dimensions: RuleDimensions, mean_peers: float) -> float:
    count_per_peer = dimensions.inputs if _has_per_node_sigma(dimensions) else 2 * dimensions.inputs + 1
    return 4 * dimensions.inputs + 7 + mean_peers * count_per_peer


@assume_no_alias
def _write_estimate(node: NodeState) -> None:
    """Convert the weights of the shifted reading t to those of d, and append sigma."""
    size, is_mirrored = len(node.estimate) - 1, math.isinf(node.lower)
    for i in range(size):
        node.estimate[i] = -node.shared[i] if is_mirrored else node.shared[i]
    node.estimate[0] += node.upper if is_mirrored else node.lower
    node.estimate[size] = node.memory[0, size] if len(node.memory) else node.shared[2 * size]


def compute_interval_ratios(a: float, b: float) -> tuple[float, float]:
    """Return phi(a) / p and phi(b) / p for p = Phi(b) - Phi(a), without underflow in the tails."""
    is_mirrored = a + b > 0.0
    if is_mirrored:
        a, b = -b, -a
    hazard_a, hazard_b = evaluate_normal(a)[2], evaluate_normal(b)[2]
    cdf_ratio = compute_exp(0.5 * (b * b - a * a)) * hazard_b / hazard_a  # Phi(a) / Phi(b)
    ratio_a, ratio_b = hazard_a * cdf_ratio / (1.0 - cdf_ratio), hazard_b / (1.0 - cdf_ratio)
    return (ratio_b, ratio_a) if is_mirrored else (ratio_a, ratio_b)


@adapt_rule(
    shared=_get_shared_length,
    estimate=lambda dimensions: dimensions.inputs + 1,
    memory=lambda dimensions: (int(_has_per_node_sigma(dimensions)), dimensions.inputs + 2),
    settle=_write_estimate,
    prepare=_resolve_arguments,
    multiplications=_count_multiplications,
    sigma=True,
)
@assume_no_alias
def cr_dflaf(
    node: NodeState,
    sample: Sample,
    *,
    step: PositiveFloat | None = None,
    probit_step: PositiveFloat | None = None,
    sigma_step: PositiveFloat = 0.03,
    sigma: Literal["common", "per-node"] = "common",
) -> None:
    """`step` and `probit_step` default to 0.2 and 0.5 over the trace of E[uu']."""
    assert step is not None
    assert probit_step is not None
    u, size = sample.regressor, len(sample.regressor)
    old_probit, new_probit = node.shared[size:], node.message[size:]
    if len(node.memory):
        old_probit = new_probit = node.memory[0]
    if node.round == 0:
        old_probit[size] = old_probit[size + 1] = 1.0
    if math.isnan(sample.measurement):
        copy_vector(node.shared, node.message)
        return
    span = node.upper - node.lower
    z, prediction = compute_two_dot_products(u, old_probit, u, node.shared)
    sigma_estimate, tau = old_probit[size], old_probit[size + 1]
    t = node.upper - sample.measurement if math.isinf(node.lower) else sample.measurement - node.lower
    t = min(max(t, 0.0), span)
    density, probability, hazard, mirrored_hazard = evaluate_normal(z)
    z_gradient = hazard if t > 0.0 else -mirrored_hazard
    tau_gradient = saturation_term = 0.0
    if not math.isinf(span):
        upper_density, upper_probability, upper_hazard, _ = evaluate_normal(z - tau)
        density, probability = density - upper_density, probability - upper_probability
        saturation_term = span * upper_probability
        if t >= span:
            z_gradient, tau_gradient = upper_hazard, -upper_hazard
        elif t > 0.0:
            lower_ratio, tau_gradient = compute_interval_ratios(-z, tau - z)
            z_gradient = lower_ratio - tau_gradient
    error = t - probability * prediction - sigma_estimate * density - saturation_term
    gain, probit_gain = step * error * probability, probit_step * z_gradient
    for i in range(size):
        node.message[i] = node.shared[i] + gain * u[i]
    for i in range(size):
        new_probit[i] = old_probit[i] + probit_gain * u[i]
    new_probit[size] = sigma_estimate + sigma_step * error * density
    new_probit[size + 1] = max(tau + probit_step * tau_gradient, MIN_TAU)
