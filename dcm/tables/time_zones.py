"""Conversion of local times to UTC, across both clock changes."""

from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError, describe_unknown_name
from dcm.tables.times import CellErrorFactory, convert_to_seconds

SECONDS_PER_HOUR, SECONDS_PER_DAY = 3600, 86_400

# One zone for each widely used rule for the start of daylight saving time.
_DAYLIGHT_SAVING_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Mexico_City"),
    *("America/Santiago", "America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
    *("Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "America/Asuncion", "America/Havana"),
)
_MACHINE_DEPENDENT_NAMES = {"localtime", "posixrules"}


def load_time_zone(name: str) -> ZoneInfo:
    try:
        if name.lower() not in _MACHINE_DEPENDENT_NAMES:
            return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        pass
    names = sorted(available_timezones() - _MACHINE_DEPENDENT_NAMES)
    raise InputError(f"data.timezone: {describe_unknown_name('IANA time zone', name, names)}")


def convert_to_utc(
    seconds: NDArray[np.float64],
    zone: ZoneInfo,
    series: NDArray[np.int64],
    create_error: CellErrorFactory,
    *,
    require_exact: bool,
) -> NDArray[np.float64]:
    """Convert local times. The row order within each of `series` resolves the hour that occurs twice.

    Where it does not, the time is taken as its first occurrence, or is rejected if `require_exact`.
    """
    earlier, later = _compute_utc_candidates(seconds, zone)
    if (is_skipped := np.isnan(earlier)).any():
        problem = f"does not exist in {zone.key}, whose clocks skip it: check data.timezone"
        raise create_error(int(is_skipped.argmax()), problem)
    rows = np.flatnonzero(earlier != later)
    if not len(rows):
        return earlier
    order = np.argsort(series, kind="stable")
    steps = np.diff(seconds[order])[np.diff(series[order]) == 0]
    if (steps < 0).sum() > (steps > 0).sum():
        rows = rows[::-1]
    groups: dict[tuple[int, float], list[int]] = {}
    for row in rows.tolist():
        groups.setdefault((series[row], seconds[row] // SECONDS_PER_DAY), []).append(row)
    first_time, last_time = seconds.min(), seconds.max()
    for group in groups.values():
        steps = np.diff(seconds[group])
        if (steps < 0).any() or (steps == 0).sum() == 1:
            repeated_rows = group[steps.argmin() + 1 :]
        elif seconds[group[0]] == first_time and seconds[group[-1]] != last_time:
            repeated_rows = group
        elif require_exact and seconds[group[-1]] != last_time:
            problem = (
                f"occurs twice in {zone.key} (data.timezone) and once in the file: "
                "add an empty row for the missing occurrence"
            )
            raise create_error(group[0], problem)
        else:
            continue
        earlier[repeated_rows] = later[repeated_rows]
    return earlier


def find_clock_change(seconds: NDArray[np.float64]) -> tuple[int, str] | None:
    """Return the index of a local time that a common time zone skips, and the name of that zone."""
    for name in _DAYLIGHT_SAVING_ZONES if len(seconds) else ():
        if (is_skipped := np.isnan(_compute_utc_candidates(seconds, ZoneInfo(name))[0])).any():
            return int(is_skipped.argmax()), name
    return None


def _compute_utc_candidates(
    seconds: NDArray[np.float64], zone: ZoneInfo
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the earlier and the later instant with each local time, or NaN if there is none."""
    import pandas as pd

    whole_seconds = np.floor(seconds)
    local_times = pd.DatetimeIndex(whole_seconds.astype(np.int64).astype("datetime64[s]"))
    first, second = (
        convert_to_seconds(
            local_times.tz_localize(zone, np.full(len(seconds), is_dst), "NaT").tz_convert(None).to_numpy()
        )
        + (seconds - whole_seconds)
        for is_dst in (True, False)
    )
    return np.minimum(first, second), np.maximum(first, second)
