"""Tracks a pose with Pink, in its own environment. Reads a job and writes joint trajectories, as JSON.

Like dcm, it may read the target and its rate only up to the current time.
"""

import json
import sys
from typing import Any, NamedTuple

import numpy as np
import pink
import pinocchio

HERMITE_WEIGHTS = {1: ([1], [1]), 2: ([-4, 5], [4, 2]), 3: ([-18, 9, 10], [9, 18, 3])}


class Tuning(NamedTuple):
    posture_cost: float = 1e-3
    damping: float = 1e-12
    lm_damping: float = 0.0
    iteration_count: int = 1


TUNINGS = [
    tuning._replace(iteration_count=iteration_count)
    for tuning in (
        *(Tuning(posture_cost=cost) for cost in (1e-3, 0.01, 0.02, 0.05, 0.1)),
        *(Tuning(posture_cost=0.0, damping=damping) for damping in (1e-6, 1e-3, 1e-2)),
        Tuning(lm_damping=10.0),
    )
    for iteration_count in (1, 3)
]


class StepBox(NamedTuple):
    """A Pink limit. All iterations of one round share the position and velocity limits of that round."""

    lower: Any
    upper: Any

    def compute_qp_inequalities(self, configuration: Any, dt: float) -> tuple[Any, Any]:
        identity, q = np.eye(len(self.lower)), configuration.q
        return np.vstack([identity, -identity]), np.hstack([self.upper - q, q - self.lower])


def track_target(job: dict[str, Any], sample_count: int, tuning: Tuning) -> list[list[float]] | None:
    """`sample_count` is 0 for the current target, 1 for rate feed-forward, and 3 for dcm's extrapolation."""
    model, period = pinocchio.buildModelFromXML(job["urdf"]), job["period"]
    q, lower, upper, velocity, values, rates = (
        np.array(job[key]) for key in ("initial", "lower", "upper", "velocity", "values", "rates")
    )
    model.lowerPositionLimit, model.upperPositionLimit, model.velocityLimit = lower, upper, velocity
    configuration = pink.Configuration(model, model.createData(), q)
    start = configuration.get_transform_frame_to_world("tool")
    frame_task = pink.tasks.FrameTask("tool", 1.0, 1.0, lm_damping=tuning.lm_damping)
    posture_task = pink.tasks.PostureTask(cost=tuning.posture_cost)
    posture_task.set_target(q)
    trajectory = []
    for index, signals in enumerate(values):
        limits = None
        if sample_count:
            value_weights, rate_weights = HERMITE_WEIGHTS[min(sample_count, index + 1)]
            history = index - np.arange(len(value_weights))
            signals = value_weights @ values[history] + period * (rate_weights @ rates[history])
            limits = [
                StepBox(np.maximum(lower, q - period * velocity), np.minimum(upper, q + period * velocity))
            ]
        rotation = pinocchio.rpy.rpyToMatrix(signals[3:]) @ start.rotation
        frame_task.set_target(pinocchio.SE3(rotation, start.translation + signals[:3]))
        for iteration in range(tuning.iteration_count):
            tasks = [frame_task] if iteration else [frame_task, posture_task]
            try:
                rate = pink.solve_ik(configuration, tasks, period, "daqp", tuning.damping, limits)
            except pink.exceptions.PinkError:
                return None
            configuration.integrate_inplace(rate, period)
        trajectory.append((q := configuration.q).tolist())
    return trajectory


if __name__ == "__main__":
    job = json.load(sys.stdin)
    variants = {"default": (0, [Tuning()]), "rate": (1, TUNINGS), "hermite": (3, TUNINGS)}
    trajectories = {
        name: [track_target(job, sample_count, tuning) for tuning in tunings]
        for name, (sample_count, tunings) in variants.items()
    }
    json.dump(trajectories, sys.stdout)
