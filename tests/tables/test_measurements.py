import pytest

from dcm.errors import InputError
from dcm.znn.equation.recorded_samples import RecordedSamples
from dcm.znn.problems.robot.target import RecordedTarget


def format_samples(header, values):
    return "\n".join([header, *(f"{t},{value},0,9999" for t, value in enumerate(values))]).encode()


def test_a_code_in_a_samples_file_or_a_robot_target_is_rejected():
    values = [0.5, 0.6, -9999, 0.8]
    with pytest.raises(InputError, match=r"line 4, column P_1_1: .* missing value"):
        RecordedSamples("s.csv", format_samples("t,P_1_1,P_1_2,P_1_3", values), ["P"])
    with pytest.raises(InputError, match=r"line 4, column x: .* missing value"):
        RecordedTarget("s.csv", format_samples("t,x,y,z", values))


@pytest.mark.parametrize(
    ("level", "is_format_1"), [(-1, False), (-100, False), (255, False), (-1000, False), (-9999, True)]
)
def test_a_step_or_a_constant_in_a_samples_file_is_data(level, is_format_1):
    content = format_samples("t,P_1_1,P_1_2,P_1_3", [1, 1, level, level, level])
    samples = RecordedSamples("s.csv", content, ["P"], is_format_1)
    assert samples.get_rows(4, 5)["P"].tolist() == [[[level, 0, 9999]]]
