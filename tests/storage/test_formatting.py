import csv
import math
import random
import unicodedata

from hypothesis import example, given
from hypothesis import strategies as st

from dcm.storage.formatting import format_csv_line


@given(st.lists(st.text(st.characters(exclude_categories=())), min_size=2, max_size=3))
@example(["\x1b[2J", "\t=1+1", "a\r\nb\0", "\ud800"])
def test_a_line_has_no_control_character_and_no_formula(texts):
    line = format_csv_line(texts).decode().removesuffix("\n")
    assert not {unicodedata.category(character) for character in line} & {"Cc", "Zl", "Zp"}
    (cells,) = csv.reader([line])
    assert len(cells) == len(texts)
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_control_character_becomes_its_escape():
    assert format_csv_line(["a\tb\x1b", "é ü", 0.1, None]) == "a\\tb\\x1b,é ü,0.1,\n".encode()


def test_a_row_of_numbers_is_spelt_as_by_repr():
    rng = random.Random(0)
    values = [0, -7, 10**16, 0.0, -0.0, 5e-324, 10.00001, -100.00002, math.inf, math.nan]
    for exponent in [*range(-12, 24), -100, 100, -308, 307]:
        values += [float(f"{digits}e{exponent}") for digits in (1, -2.5, rng.uniform(-10, 10), 9)]
    expected = ",".join(repr(value) if math.isfinite(value) else "" for value in values)
    assert format_csv_line(values) == f"{expected}\n".encode()
