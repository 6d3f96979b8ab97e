"""The fields of summary.json for `kind = "znn"`. Errors are taken over the steady state."""

from typing import Annotated

from dcm.workload.summary import Tile, Trait
from dcm.znn.problems.robot.summary import RobotSummary
from dcm.znn.problems.streamed.summary import StreamSummary

NOT_TRACKING_SENTENCE = "the run does not track the solution: its error is no less than that of X = 0"


class ZnnSummary(RobotSummary, StreamSummary, total=False):
    rounds_without_a_step: int
    infeasible_rounds: int
    """The rounds without a step in which the linearized constraints have no solution."""
    first_infeasible_round: Annotated[int, Trait.NOT_PRINTED]
    first_unresolved_round: Annotated[int, Trait.NOT_PRINTED]
    """The first probe of the steady state from whose X Newton's method does not converge."""
    mae: Annotated[float, Tile("mean error")]
    rmse: float
    max_error: Annotated[float, Tile("largest error")]
    settling_time: float
    """In seconds from the first sample. Absent if the last error is above `settling_threshold`."""
    solution_mae: float
    solution_rmse: float
    solution_max_error: float
    rounding_bound: Annotated[float, Trait.NOT_PRINTED | Trait.NOT_REPRODUCIBLE]
    """Relative to P⁺ Q, if preconditioned. Unlike a flag, a number can be audited with a tolerance."""
    not_tracking: Annotated[bool, Trait.NOT_PRINTED | Trait.NOT_REPRODUCIBLE]
    """Present only if true. Format 1 lacks it, so `dcm reproduce` compares the errors instead."""
    warning: Annotated[str, Trait.SEALED_ONLY | Trait.NOT_PRINTED | Trait.NOT_REPRODUCIBLE]
    """The sentence for `not_tracking`, for readers of the file."""
