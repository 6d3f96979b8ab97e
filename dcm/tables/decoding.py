"""Converts the bytes of a text file or a workbook to text."""

from collections.abc import Set
from typing import NamedTuple

from dcm.errors import InputError
from dcm.tables.size_limits import MAX_BYTES
from dcm.tables.workbooks import convert_workbook, is_workbook


class FileOptions(NamedTuple):
    """The values of `data.encoding` and `data.sheet`, for a file that has these keys."""

    encoding: str | None = None
    sheet: str | None = None


def decode_file(name: str, content: bytes, options: FileOptions | None, expected_names: Set[str]) -> str:
    """Return the text without a byte-order mark, and with no-break spaces replaced by spaces."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} exceeds the limit of {MAX_BYTES // 10**6} MB: use a subset of it")
    encoding, sheet = options or FileOptions()
    if is_workbook(content):
        if encoding is not None:
            raise InputError(f"data.encoding does not apply to the workbook {name}: remove the key")
        return convert_workbook(name, content, sheet, expected_names)
    encoding = "UTF-8" if encoding is None else encoding
    advice = "save the file as CSV UTF-8"
    if options:
        advice += ', or set data.encoding, such as "cp1252" or "utf-16"'
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line_number}: invalid {encoding}: {advice}") from None
    except LookupError, ValueError:
        raise InputError(
            f'data.encoding: {encoding!r:.60} is not a text encoding, such as "cp1252"'
        ) from None
    if (offset := text.find("\0")) >= 0:
        line_number = text.count("\n", 0, offset) + 1
        raise InputError(f"{name}, line {line_number}: a null byte is not {encoding} text: {advice}")
    return text.removeprefix("\ufeff").replace("\xa0", " ").replace("\u202f", " ")
