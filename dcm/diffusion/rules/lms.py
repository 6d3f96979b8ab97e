"""Clustered multitask diffusion LMS. With a basis it is the DFLMS of the censored-regression paper."""

import math
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from dcm.diffusion.kernel_types import NodeState, Sample
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.errors import InputError
from dcm.numerics.aliasing import assume_no_alias
from dcm.numerics.array_types import FloatArray
from dcm.numerics.vector_operations import compute_dot_product
from dcm.registry import adapt_rule

WHITE_INPUT_STEP = 0.03  # the step of the resilient-estimation paper, whose inputs are white


def compute_normalized_step(factor: float, source: SampleSource) -> float:
    """Return factor / tr E[uu'], rounded to four digits so that it is the same on every machine."""
    return float(f"{factor / source.trace:.4g}")


def resolve_step(arguments: dict[str, Any], source: SampleSource) -> dict[str, Any]:
    """Fill in the default `step`, and check it against the stability bound."""
    step = arguments["step"]
    if step is None:
        step = compute_normalized_step(0.2, source) if source.truth is None else WHITE_INPUT_STEP
    # Eq. 34. It covers the mean only: a smaller step may still diverge, which the run then reports.
    bound = 2 / (source.largest_eigenvalue + 2 * arguments.get("coupling", 0.0))
    if step >= bound:
        raise InputError(
            f"estimator.step = {step:g} is outside the stable range, which ends at "
            f"2 / (largest input power + 2 coupling) = {bound:.4g}: "
            f"use a step of at most {1 / (source.trace + 2 / bound):.2g}"
        )
    return arguments | {"step": step}


def compute_error(sample: Sample, weights: FloatArray) -> float:
    """Return d - u'w, or 0 if the node has no sample."""
    if math.isnan(sample.measurement):
        return 0.0
    return sample.measurement - compute_dot_product(sample.regressor, weights)


@adapt_rule(
    prepare=resolve_step,
    multiplications=lambda dimensions, mean_peers: (2 + mean_peers) * dimensions.inputs + 1,
)
@assume_no_alias
def lms(
    node: NodeState, sample: Sample, *, step: PositiveFloat | None = None, coupling: NonNegativeFloat = 0.0
) -> None:
    """psi = w + step (d - u'w) u + step coupling (mean w of other clusters' neighbours - w); eq. 10."""
    assert step is not None
    gain = step * compute_error(sample, node.shared)
    for i in range(len(node.shared)):
        node.message[i] = node.shared[i] + gain * sample.regressor[i] + step * coupling * sample.pull[i]
