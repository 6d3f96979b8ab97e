"""The selection of a stream's problem by its form."""

from dcm.settings import SettingsModel
from dcm.znn.equation import EquationSettings
from dcm.znn.problems.problem import Problem, ProblemInputs
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.problems.streamed.settings import StreamSettings


def create_stream_problem(settings: SettingsModel, inputs: ProblemInputs, stream: StreamSettings) -> Problem:
    """The modules are imported here, so that other runs do not pay for them."""
    if isinstance(settings, RobotSettings):
        from dcm.znn.problems.streamed.robot import RobotStreamProblem

        return RobotStreamProblem(settings, inputs, stream)
    from dcm.znn.problems.streamed.linear import LinearStreamProblem

    assert isinstance(settings, EquationSettings)
    return LinearStreamProblem(settings, inputs, stream)
