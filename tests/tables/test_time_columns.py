from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from dcm.errors import InputError
from dcm.tables.time_columns import read_row_times
from tests.tables.fixtures import create_table


def read_seconds(rows, time_zone=None, series=None):
    columns = list("abcdefg"[: rows[0].count(";") + 1])
    table = create_table("\n".join(["id;" + ";".join(columns), *(f"r;{row}" for row in rows)]))
    series = np.zeros(len(rows), np.int64) if series is None else np.array(series)
    return read_row_times(table, columns, time_zone, series, require_exact=True).seconds.tolist()


@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y%m%d%H", "%Y%m%d%H.0", "%Y-%m-%d;%H:%M:%S", "%I:%M %p;%d/%m/%Y", "%Y%m%d;%H%M", "%d.%m.%Y;%H"),
        *("%Y;%m;%d;%H", "%Y;%m;%d;%H:%M", "%Y;%m;%d;%H;%M;%S", "%Y-%m-%d 00:00:00;%H:%M"),
    ],
)
def test_time_notations_agree(time_format):
    times = [datetime(2024, 2, 28, 22, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 1, 2, 39)]
    assert read_seconds([time.strftime(time_format) for time in times]) == [
        time.timestamp() for time in times
    ]


def test_months_and_hour_24():
    assert np.diff(read_seconds(["202312", "202401"])) == [31 * 86_400]
    assert read_seconds(["2024010124"]) == read_seconds(["2024-01-01;24"]) == read_seconds(["2024-01-02"])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Dublin", "2023-10-28 20:00Z"),
        ("Europe/Paris", "2023-03-25 20:00Z"),
        ("America/Denver", "2023-11-05 03:00Z"),
        ("America/Santiago", "2023-04-01 22:00Z"),
        ("Europe/Paris", "2023-10-29 01:00Z"),
    ],
)
def test_local_times_of_interleaved_nodes_convert_to_the_instants_they_came_from(
    zone, start, minutes, direction
):
    times = [datetime.fromisoformat(start) + timedelta(minutes=step) for step in range(0, 600, minutes)]
    times = [time for time in times[::direction] for _ in range(2)]
    rows = [time.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M") for time in times]
    assert read_seconds(rows, zone, [0, 1] * (len(rows) // 2)) == [time.timestamp() for time in times]


@pytest.mark.parametrize(
    ("rows", "zone", "message"),
    [
        (
            ["2023-03-26 01:30", "2023-03-26 02:30"],
            "Europe/Paris",
            "line 3, .* does not exist in Europe/Paris",
        ),
        ([f"2023-10-29 0{hour}:00" for hour in "123"], "Europe/Paris", "line 3, .* once in the file"),
        (["2023-03-26 01:30"], "Europe/Pariss", "data.timezone: .* did you mean 'Europe/Paris'"),
        (["2023-03-26 01:30"], "localtime", "data.timezone: unknown"),
        (["2023-03-26 01:30"], "Europe", "data.timezone: unknown"),
        (["01:30"], "UTC", "has no date"),
        (["45293.5"], "Europe/Paris", "has no date"),
        (["5;01:30"], None, "line 2, column a: '5' is not a date"),
        (["2023-03-26;13.30"], None, "column b: '13.30' is not an hour"),
        (["2023;2;28", "2023;2;30"], None, "line 3, .* invalid date 2023-02-30"),
        ([*["2023010100"] * 20, "2023130100"], None, "line 22, .* not a valid time"),
    ],
)
def test_invalid_time_error_names_the_line_or_key(rows, zone, message):
    with pytest.raises(InputError, match=message):
        read_seconds(rows, zone)
