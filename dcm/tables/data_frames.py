"""Converts a pandas DataFrame to a CSV file, which a run can publish and an audit can read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dcm.errors import InputError
from dcm.tables.header import normalize_name
from dcm.tables.numbers import ANY_NUMBER_PATTERN
from dcm.tables.size_limits import MAX_CELLS

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "data-frame.csv"

_COLUMN_KEYS = ("target", "inputs", "node", "time", "lower", "upper", "censored", "exclude")


def is_data_frame(value: Any) -> bool:
    return hasattr(value, "to_csv") and hasattr(value, "columns")


def extract_data_frame(data_table: Any) -> dict[str, bytes]:
    """If `data_table["file"]` is a DataFrame, replace it by a file name, and return that file."""
    frame: Any = data_table.get("file") if isinstance(data_table, dict) else None
    if not is_data_frame(frame):
        return {}
    if file_keys := [key for key in ("encoding", "sheet") if key in data_table]:
        raise InputError(f"data.{file_keys[0]} does not apply to a DataFrame: remove the key")
    try:
        content = serialize_data_frame(frame, data_table)
    except InputError as error:
        raise InputError(f"data.file: {error}") from None
    data_table["file"] = FILE_NAME
    return {FILE_NAME: content}


def serialize_data_frame(
    frame: Any, data_table: dict[str, Any], declared_columns: Iterable[str] = ()
) -> bytes:
    """Return the CSV file of `frame`, with the index levels that the keys of `data_table` name.

    `declared_columns` have declared levels, so their categories may be numbers.
    """
    if frame.columns.nlevels > 1:
        raise InputError(f"the DataFrame has {frame.columns.nlevels} column levels: flatten them")
    if frame.size > MAX_CELLS:
        raise InputError(f"the DataFrame exceeds the limit of {MAX_CELLS:,} cells: use a subset")
    if hasattr(frame.index, "to_timestamp"):  # a PeriodIndex
        frame = frame.to_timestamp()
    frame = _move_index_to_columns(frame, data_table)
    _reject_numeric_categories(frame, data_table, set(map(normalize_name, declared_columns)))
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            frame.isetitem(index, frame.iloc[:, index].dt.total_seconds())
    # With empty cells for NaN, a row of missing values would be skipped, which would shift the taps.
    text: str = frame.to_csv(index=False, na_rep="NA", lineterminator="\n")
    return text.encode(errors="replace")


def _list_named_columns(data_table: dict[str, Any], keys: Iterable[str]) -> set[str]:
    values = [data_table.get(key) for key in keys]
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    return {normalize_name(name) for name in names if isinstance(name, str)}


def _reject_numeric_categories(
    frame: pd.DataFrame, data_table: dict[str, Any], exempt_keys: set[str]
) -> None:
    """In the CSV file, such an input would become one numeric term instead of indicator terms."""
    inputs = _list_named_columns(data_table, ["inputs"]) - exempt_keys
    named_columns = _list_named_columns(data_table, _COLUMN_KEYS)
    has_default_inputs = data_table.get("inputs") is None and data_table.get("layout") != "wide"
    for name, dtype in frame.dtypes.items():
        key, levels = normalize_name(str(name)), map(str, getattr(dtype, "categories", ()))
        is_input = key in inputs or (has_default_inputs and key not in named_columns)
        if is_input and any(map(ANY_NUMBER_PATTERN.fullmatch, levels)):
            raise InputError(
                f"the categories of column {name} are numbers: start each with a letter to fit "
                "indicator terms, or convert the column to float to fit one term"
            )


def _move_index_to_columns(frame: pd.DataFrame, data_table: dict[str, Any]) -> pd.DataFrame:
    """Return a copy with the index levels that a key names, and the time index of the wide layout."""
    required_names = _list_named_columns(data_table, _COLUMN_KEYS)
    column_names = {normalize_name(str(name)) for name in frame.columns}
    if frame.index.dtype.kind in "mM" and frame.index.name is None:
        frame = frame.rename_axis("time")
    has_implicit_time = data_table.get("layout") == "wide" and "time" not in data_table
    levels = [
        level
        for level, name in enumerate(frame.index.names)
        if name is not None
        and (key := normalize_name(str(name))) not in column_names
        and (has_implicit_time or key in required_names)
    ]
    return frame.reset_index(levels) if levels else frame.copy(deep=False)
