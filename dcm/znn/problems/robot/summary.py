"""The fields that `form = "robot"` adds to summary.json."""

from typing import Annotated, TypedDict

from dcm.workload.summary import Tile, Trait


class MissedInterval(TypedDict):
    """Consecutive rounds with an error over `tolerance`. Joints count from 1 over all arms, as rows of X."""

    first_round: int
    last_round: int
    max_error: float
    at_lower_limit: list[int]
    at_upper_limit: list[int]
    at_velocity_limit: list[int]


class RobotSummary(TypedDict, total=False):
    drift: Annotated[float, Tile("joint drift")]
    """‖X − initial‖ after the last round."""
    max_grasp_error: Annotated[float, Tile("largest grasp error")]
    """Over all rounds. Present only with several arms."""
    missed_rounds: Annotated[int, Tile("rounds off target")]
    missed_intervals: Annotated[list[MissedInterval], Trait.NOT_PRINTED]
    """The earliest ones. Present only if there are any."""
