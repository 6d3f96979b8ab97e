"""The model that the `step-model` run was made with."""

import numpy as np

import dcm


@dcm.model("newton-step")
def newton_step(now):
    return -np.linalg.solve(now.P, now.E)
