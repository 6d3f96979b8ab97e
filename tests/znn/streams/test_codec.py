"""Users' input, read one row at a time."""

import io
import os

import numpy as np
import pytest

import dcm
from dcm.scenarios.kinds import create_workload
from dcm.znn.streams import row_reader
from tests.znn.streams.signals import create_scenario


@pytest.fixture(scope="module")
def codec():
    scenario = create_scenario(stream={"shapes": {"P": [1, 1], "Q": [1]}}, period=1.0)
    return create_workload(dcm.load(scenario)).sample_codec


def read_rows(codec, text):
    warnings = []
    samples = codec.read_rows(io.BytesIO(text.encode(errors="surrogateescape")), "log.csv", warnings.append)
    return [np.frombuffer(sample.payload).tolist() for sample in samples], warnings


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_row_of_a_pipe_is_read_before_the_next_is_written(codec, newline):
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)  # reading ahead would end the input
    with os.fdopen(read_end, "rb") as reader, os.fdopen(write_end, "wb", 0) as writer:
        samples = codec.read_rows(reader, "pipe", pytest.fail)
        writer.write(b"t,P_1_1,Q_1_1" + newline)
        for t in range(3):
            writer.write(b"%d,2,3" % t + newline)
            assert next(samples).t == t
        samples.close()
        assert not reader.closed


@pytest.mark.parametrize(
    "text",
    [
        "t,P_1_1,Q_1_1\n0.5,1.234,-3\n2,1500,4",
        '\ufeffRun 3\r\n\r\nQ 1;note;"TIME";p_1_1;\r\n-3;"a;b";0,5;1,234;\r\n;;;\r\n4;\udce9;2;1.500;\r\n',
        "# t P_1_1 Q_1_1\n5e-1  1.234 −3\n# a comment\n2 1500 4\n",
        "t\tP_1_1\tQ_1_1\r0.5\t1.234\t-3\r2\t1,500\t4\r",
        "# dcm: separator ';' decimal ','\nt;P_1_1;Q_1_1\n0,5;1,234;-3\n2;1500;4\n",
        "t,P_1_1,Q_1_1\n0.5,1.234,-3\nQ_1_1,t,P_1_1\n4,2,1500\n",
        "t,P_1_1,Q_1_1\n1970-01-01T00:00:00.5Z,1.234,-3\n1970-01-01 01:00:02+01:00,1500,4\n",
    ],
)
def test_a_file_as_users_save_it_gives_the_clean_files_rows(codec, text):
    assert read_rows(codec, text) == ([[0.5, 1.234, -3], [2, 1500, 4]], [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2", "the header has 3 cells and this row 2"),
        ("1,2,3,4", "the header has 3 cells and this row 4"),
        ('1,"2,3', "check the quotes"),
        ("1,,3", "column P_1_1: the empty cell is not a real number"),
        ("1,2,1+2j", "column Q_1_1: '1+2j' is not a real number"),
        ("1,2,1e999", "Q row 1, column 1 is inf"),
        ("1e40,2,3", "t is not a number within"),
        ("1,0,3", "P is singular"),
        ("1,2,-9999", "common code for a missing value"),
        ("10:00:01,2,3", "column t: '10:00:01' is not a real number"),
        ("Total,2,3", "summary row"),
        ("s,V,A", "like a row of units"),
        ("1,2," + "3" * 200, "exceeds the limit of 50 characters"),
    ],
)
def test_a_bad_row_is_skipped_with_a_warning(codec, monkeypatch, line, message):
    monkeypatch.setattr(row_reader, "MAX_LINE_LENGTH", 50)
    rows, (warning,) = read_rows(codec, f"t,P_1_1,Q_1_1\n0,2,3\n{line}\n2,2,3\n")
    assert rows == [[0, 2, 3], [2, 2, 3]]
    assert warning.startswith("log.csv, line 3 is skipped: ")
    assert message in warning


def test_an_ambiguous_number_is_not_guessed(codec):
    rows, (warning,) = read_rows(codec, "t;P_1_1;Q_1_1\n0;1,234;3\n1;1,5;3\n2;1,234;3\n")
    assert rows == [[1, 1.5, 3], [2, 1.234, 3]]
    assert "'1,234' is ambiguous" in warning


def test_a_time_that_resembles_a_date_stays_a_number(codec):
    assert read_rows(codec, "t,P_1_1,Q_1_1\n200001,2,3\n200002,2,3\n")[0] == [[200001, 2, 3], [200002, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,2,3\n", "has no header: send the line t,P_1_1,Q_1_1 before"),
        ("t,P_1_1\n0,2\n", "has no column Q_1_1"),
        ("P_1_1,Q_1_1\n2,3\n", "has no column t"),
        ("t,P_1_1,P_1_2,Q_1_1\n0,2,2,3\n", r"form a 1×2 matrix, and stream.shapes.P is \[1, 1\]"),
        ("t,P_1_1,P_1_1_im,Q_1_1\n0,2,2,3\n", "must be real"),
        ("t,P_1_1,dP_1_1,Q_1_1\n0,2,2,3\n", "takes its derivatives from the samples"),
        ("t\0,\0P\0", "save the file as CSV UTF-8"),
    ],
)
def test_a_bad_header_is_an_error(codec, text, message):
    with pytest.raises(dcm.InputError, match=message):
        read_rows(codec, text)


def test_a_robots_target_in_other_units_is_an_error():
    pytest.importorskip("pinocchio")
    equation = {"form": "robot", "arms": [{"urdf": "panda", "initial": [0, -0.3, 0, -2.2, 0, 2, 0.8]}]}
    scenario = dcm.load(create_scenario(equation=equation, stream={"shapes": {"position": [3]}}))
    with pytest.raises(dcm.InputError, match="column x is in mm"):
        read_rows(create_workload(scenario).sample_codec, "t,x,y,z\ns,mm,mm,mm\n0,1,2,3\n")


def test_a_row_less_than_half_a_period_after_the_last_is_skipped(codec, caplog):
    rows = [{"t": t, "P": 1, "Q": 1} for t in (0.2, 0.69, 0.7, 0.7, 0.1, 5)]  # 0.7 − 0.2 < 0.5 in floats
    assert list(map(codec.read_time, codec.read_samples(rows))) == [0.2, 0.7, 5]
    assert [message.split(" is skipped")[0] for message in caplog.messages] == [
        f"input, row {number}" for number in (2, 4, 5)
    ]


def test_an_input_without_a_usable_row_is_an_error(codec, tmp_path):
    with pytest.raises(dcm.InputError, match="has no usable row"):
        codec.read_samples(io.BytesIO(b"t,P_1_1,Q_1_1\n0,0,1\n"))
    with pytest.raises(dcm.InputError, match="can't be read"):
        codec.read_input(tmp_path / "missing.csv")


@pytest.mark.parametrize(
    ("t", "matrices", "message"),
    [
        (0, {"P": 1}, "has t and P, Q, and this one has P"),
        (0, {"P": [1, 2], "Q": 1}, r"P has the shape \[2\]"),
        (0, {"P": [[1], [1, 2]], "Q": 1}, "differ in length"),
        (0, {"P": 1j, "Q": 1}, "real numbers"),
        ("0", {"P": 1, "Q": 1}, "real numbers"),
        (np.nan, {"P": 1, "Q": 1}, "t is not a number"),
        (0, {"P": np.ma.masked_all((1, 1)), "Q": 1}, "is nan"),
        (0, {"P": 0, "Q": 1}, "singular"),
    ],
)
def test_a_bad_sample_from_python_is_an_error(codec, t, matrices, message):
    with pytest.raises(dcm.InputError, match=message):
        codec.create_sample(t, matrices)
