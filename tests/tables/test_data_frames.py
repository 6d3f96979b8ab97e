import numpy as np
import pandas as pd
import pytest

from dcm.errors import InputError
from dcm.tables import Table
from dcm.tables.data_frames import extract_data_frame


def convert_frame(frame, **keys):
    data = {"file": frame, **keys}
    files = extract_data_frame(data)
    return Table(data["file"], files[data["file"]], ["y"])


def test_values_are_exact_and_the_frame_is_unchanged():
    frame = pd.DataFrame({"y": [0.1 + 0.2, np.nan, 1.234], "t": pd.to_timedelta([1.5, None, 90], unit="s")})
    original, table = frame.copy(), convert_frame(frame)
    np.testing.assert_array_equal(table.read_numbers("y", allow_missing=True), frame.y)
    np.testing.assert_array_equal(table.read_numbers("t", allow_missing=True), [1.5, np.nan, 90])
    pd.testing.assert_frame_equal(frame, original)


def test_an_index_becomes_a_column_only_where_it_is_required():
    times = pd.date_range("2023-10-29", periods=5, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"y": range(5)}, times)
    assert convert_frame(frame).columns == ["y"]
    assert convert_frame(frame.rename_axis("When"), time="when").columns == ["When", "y"]
    assert convert_frame(frame, layout="wide").read_times("time").tolist() == [t.timestamp() for t in times]


def test_file_keys_and_column_levels_are_rejected():
    with pytest.raises(InputError, match=r"data\.sheet does not apply"):
        convert_frame(pd.DataFrame({"y": [1]}), sheet="May")
    with pytest.raises(InputError, match="2 column levels"):
        convert_frame(pd.DataFrame({("y", "a"): [1]}))


def test_numeric_categories_are_rejected_only_in_an_input():
    frame = pd.DataFrame({"y": [1, 2], "plot": pd.Categorical([7, 9])})
    for keys in ({}, {"inputs": ["Plot"]}):
        with pytest.raises(InputError, match="categories of column plot are numbers"):
            convert_frame(frame, **keys)
    assert convert_frame(frame, node="plot").read_text("plot") == ["7", "9"]


def test_months_are_read_as_periods_and_as_text():
    months = pd.period_range("2023-11", periods=3, freq="M")
    frame = pd.DataFrame({"y": 1, "iso": months.astype(str), "name": months.strftime("%b %Y")}, months)
    table = convert_frame(frame, layout="wide")
    for column in ("time", "iso", "name"):
        assert table.read_times(column).tolist() == [month.start_time.timestamp() for month in months]
