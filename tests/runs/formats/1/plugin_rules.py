"""The rules that the `plugin` run was made with."""

import numpy as np

import dcm


@dcm.activation("softened")
def softened(error, *, width: float = 1.0):
    return error / (1 + np.abs(error) / width)


@dcm.weighting("rank")
def rank(residuals, scores):
    weights = 1 / (1 + np.argsort(np.argsort(scores)))
    return weights / weights.sum()
