"""How format 1 spelt CSV cells. Nothing writes that format."""

from collections.abc import Callable

from dcm.storage.formatting import CsvValue, escape_formula, format_csv_value


def get_csv_formatter(stored_format: int) -> Callable[[CsvValue], str]:
    return _format_unescaped_csv_value if stored_format == 1 else format_csv_value


def _format_unescaped_csv_value(value: CsvValue) -> str:
    """Format 1 kept control characters."""
    return escape_formula(value) if isinstance(value, str) else format_csv_value(value)
