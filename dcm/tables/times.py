"""Date and time formats in CSV files."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.tables.numbers import ANY_NUMBER_PATTERN

type CellErrorFactory = Callable[[int, str], Exception]
"""Creates the error for a row index and a description of the problem."""

DATE_FORMAT_HINT = "write dates as 2024-02-01 or 2024-02-01 13:30:00"

_ISO_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?Z?")
# YYYYMM to YYYYMMDDHHMMSS. A program that stores the stamp as a float appends ".0".
_COMPACT_PATTERN = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[012])(?:([0-3]\d)(?:[T _]?(\d\d)(\d\d)?(\d\d)?(Z)?)?)?(?:[.,]0+)?"
)
_CLOCK_PATTERN = re.compile(
    r"(?<![\d:])(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*"
    r"((?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?)$",
    re.IGNORECASE,
)
# Weekday names, ordinal suffixes, the ISO separator T, and punctuation.
_IGNORED_DATE_PARTS_PATTERN = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|T$)|\W", re.IGNORECASE
)
_DATE_FORMATS = [
    *("%Y %m %d", "%d %m %Y", "%d %m %y"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
    *("%Y %m", "%b %Y", "%B %Y"),
]
_UNDOTTED_DATE_FORMATS = ["%m %d %Y", "%m %d %y", "%y %m %d"]


class Timestamps(NamedTuple):
    seconds: NDArray[np.float64]
    kind: Literal["number", "clock", "date"]
    """A date, which may have a time of day, counts from 1970. A clock time counts from midnight."""
    has_offset: bool = False
    """Whether the time zone is known, and `seconds` are in UTC."""


def is_numeric_column(cells: list[str]) -> bool:
    """Return whether a time column holds plain numbers. Compact dates such as 20240213 are not numbers."""
    return starts_with_numbers(cells) and not _is_compact_column(cells)


def starts_with_numbers(cells: list[str]) -> bool:
    leading_cells = cells[:9]
    return 2 * sum(bool(ANY_NUMBER_PATTERN.fullmatch(cell)) for cell in leading_cells) >= len(leading_cells)


def _is_compact_column(cells: list[str]) -> bool:
    """One mistyped stamp must be reported, instead of turning the whole column into numbers."""
    sample = cells[:: 1 + len(cells) // 1000]
    return 10 * sum(bool(_COMPACT_PATTERN.fullmatch(cell)) for cell in sample) >= 9 * len(sample)


def parse_timestamps(cells: list[str], create_error: CellErrorFactory) -> Timestamps:
    """Convert dates to seconds since 1970 UTC, or clock times without a date to seconds since midnight."""
    import pandas as pd

    if _is_compact_column(cells):
        cells = list(map(_expand_compact_timestamp, cells))
    if all(map(_ISO_PATTERN.fullmatch, cells)) and len({cell[-1] == "Z" for cell in cells}) == 1:
        timestamps = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        if not timestamps.hasnans:
            return Timestamps(
                convert_to_seconds(timestamps.tz_localize(None).to_numpy()), "date", cells[0][-1] == "Z"
            )
    dates, seconds, has_time_zone = zip(*map(_split_timestamp, cells), strict=True)
    if len(set(has_time_zone)) > 1:
        problem = "is inconsistent with the first row: specify a time zone on all rows or on none"
        raise create_error(has_time_zone.index(not has_time_zone[0]), problem)
    if not any(dates) and all(map(_CLOCK_PATTERN.match, cells)):
        return Timestamps(np.array(seconds), "clock", has_time_zone[0])
    return Timestamps(_parse_dates(dates, create_error) + seconds, "date", has_time_zone[0])


def _parse_dates(dates: tuple[str, ...], create_error: CellErrorFactory) -> NDArray[np.float64]:
    """Return each date's midnight in seconds since 1970. All formats that match every date must agree."""
    import pandas as pd

    date_indices, distinct_dates = pd.factorize(np.array(dates, dtype=object))
    # Requiring a digit excludes "now" and "today", which pandas accepts with any format.
    normalized_dates = [
        " ".join(_IGNORED_DATE_PARTS_PATTERN.sub(" ", date).split()) if any(map(str.isdigit, date)) else ""
        for date in distinct_dates
    ]
    is_dotted = re.match(r"\d+\.", dates[0])
    date_formats = _DATE_FORMATS if is_dotted else _DATE_FORMATS + _UNDOTTED_DATE_FORMATS
    parsed_dates = [
        pd.to_datetime(normalized_dates, format=date_format, errors="coerce") for date_format in date_formats
    ]
    results = [convert_to_seconds(timestamps.to_numpy())[date_indices] for timestamps in parsed_dates]
    complete_results = [seconds for seconds in results if not np.isnan(seconds).any()]
    if not complete_results:
        row = max(int(np.isnan(seconds).argmax()) for seconds in results)
        problem = f"is not a valid time, or differs in format from the preceding rows: {DATE_FORMAT_HINT}"
        raise create_error(row, problem)
    if (is_ambiguous := np.ptp(complete_results, axis=0) > 0).any():
        problem = f"is ambiguous in the order of day, month and year: {DATE_FORMAT_HINT}"
        raise create_error(int(is_ambiguous.argmax()), problem)
    return complete_results[0]


def convert_to_seconds(timestamps: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return (timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _expand_compact_timestamp(cell: str) -> str:
    if not (match := _COMPACT_PATTERN.fullmatch(cell)):
        return cell
    year, month, _, hour, minute, second, _ = match.groups("00")
    return f"{year}-{month}-{match[3] or '01'} {hour}:{minute}:{second}{match[7] or ''}"


def _split_timestamp(cell: str) -> tuple[str, float, bool]:
    """Return the date text, the seconds since that date's midnight in UTC, and whether it has a time zone."""
    clock = _CLOCK_PATTERN.search(cell) if len(cell) < 100 else None
    if not clock or int(clock[1]) > (12 if clock[4] else 24):
        return cell, 0.0, False
    hour, minute, second, meridiem, time_zone, sign, offset_hour, offset_minute = clock.groups("")
    hours = int(hour) % 12 + (12 if meridiem in "Pp" else 0) if meridiem else int(hour)
    offset_minutes = int(f"{sign}1") * (60 * int(offset_hour or 0) + int(offset_minute or 0))
    seconds = 60 * (60 * hours + int(minute) - offset_minutes) + float(second.replace(",", ".") or 0)
    return cell[: clock.start()], seconds, bool(time_zone)
