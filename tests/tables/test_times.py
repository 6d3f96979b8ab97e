from datetime import UTC, datetime

import numpy as np
import pytest

from dcm.errors import InputError
from tests.tables.fixtures import create_column_table


def read_times(*cells):
    return create_column_table(*cells).read_times("x")


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M%z",
        "%Y%m%d%H%M%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y %H:%M:%S,%f",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y %H:%M",
    ],
)
def test_dates_convert_to_seconds_since_1970(date_format):
    dates = [datetime(2024, 2, day, hour, 30, tzinfo=UTC) for day, hour in [(1, 0), (2, 12), (13, 23)]]
    seconds = read_times(*(date.strftime(date_format) for date in dates))
    assert seconds.tolist() == [date.timestamp() for date in dates]


def test_time_zones_clock_times_and_plain_seconds():
    assert np.diff(read_times("2024-03-31 01:30+01:00", "2024-03-31 03:30+02:00")) == [3600]
    assert read_times("0:00:01.5", "13:00").tolist() == [1.5, 46800]
    assert read_times("1700000000,25", "1700000001").tolist() == [1700000000.25, 1700000001]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/02/2024"], "line 2.*ambiguous"),
        (["13/02/2024", "02/14/2024"], "line 3.*differs in format"),
        (["2024-02-28", "2024-02-30"], "line 3.*not a valid time"),
        (["2024-02-28", "today"], "line 3.*not a valid time"),
        (["2024-02-28", ""], "line 3.*not a valid time"),
        (["2024-02-01 10:00Z", "2024-02-01 11:00"], "line 3.*time zone"),
        (["45293", "45294"], "count of days"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        create_column_table(*cells, name="date").read_times("date")
