"""The computational cost of an experiment's adapt rule, and its stable range of step sizes."""

from typing import NamedTuple

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.sources.sample_source import SampleSource


class Analysis(NamedTuple):
    """R is E[uu']. The bounds are for `lms`. They hold for the w of `cr-dflaf`, whose gain is smaller."""

    weights: int
    trace: float
    condition: float
    mean_bound: float
    """For a step below 2 / lmax(R), the mean of w converges, although its variance may not."""
    mean_square_bound: float
    """Below 2 / lmax(R^-1 E[|u|^2 uu']) both do, for independent regressors, with or without cooperation."""
    multiplications: float | None
    """Per round for an average node, counted from the formulas and excluding the basis expansion."""
    message_length: int


def analyse_experiment(experiment: Experiment) -> Analysis:
    source, mean_peer_count = experiment.source, float(experiment.graph.peer_counts.mean())
    count_multiplications = experiment.adapt_traits.get("multiplications")
    return Analysis(
        source.inputs,
        source.trace,
        float(np.linalg.cond(source.moments[0])),
        2 / source.largest_eigenvalue,
        _compute_mean_square_bound(source),
        count_multiplications and count_multiplications(experiment.get_rule_dimensions(), mean_peer_count),
        experiment.lengths.message,
    )


def _compute_mean_square_bound(source: SampleSource) -> float:
    second_moment, fourth_moment = source.moments
    scaling = 1 / np.sqrt(np.diag(second_moment))
    eigenvalues, eigenvectors = np.linalg.eigh(second_moment * scaling * scaling[:, None])
    is_significant = eigenvalues > 1e-13 * eigenvalues[-1]  # smaller ones are rounding errors
    whitening = scaling[:, None] * eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant])
    return float(2 / np.linalg.eigvalsh(whitening.T @ fourth_moment @ whitening)[-1])
