import math
from types import SimpleNamespace

import numpy as np
import pytest

from dcm.errors import InputError
from dcm.tables.targets import read_target, take_logarithm
from tests.tables.fixtures import create_table

INF = math.inf


def read_rows(rows, header="y;c", **keys):
    table = create_table("\n".join([header, *rows]), expected_columns=["y"])
    settings = SimpleNamespace(**dict.fromkeys(["lower", "upper", "censored", "missing"]) | keys)
    return table, read_target(table, "y", settings)


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        (["<0.5;", "2.25;", "> 100;"], {}),
        (["≤ 0,5;", "2,25;", ">=100;"], {}),
        (["<=5e-1;", "2.25;", "≥100;"], {}),
        (["0.5;<", "2.25;", "100;>"], {"censored": "c"}),
        (["0.5;TRUE", "2.25;false", ">100;0"], {"censored": "c"}),
        (["0.5;1.0", "2.25;0.0", ">100;"], {"censored": "c"}),
        (["0.5;0.5", "2.25;NA", ">100;"], {"lower": "c"}),
        (["0.5;U", "2.25;J", "100;right"], {"censored": "c"}),
        (["0.5;<LOD", "2.25;", ">100;"], {"censored": "c"}),
        (["n.d.;0.5", "2.25;", ">100;"], {"lower": "c"}),
        (["<0.5;", "2.25;", "100;100"], {"upper": "c"}),
    ],
)
def test_notations_of_row_limits_agree(rows, keys):
    _, target = read_rows(rows, **keys)
    assert target.readings.tolist() == [0.5, 2.25, 100]
    assert [limits.tolist() for limits in target.row_limits] == [[0.5, -INF, -INF], [INF, INF, 100]]


def test_row_limits_include_the_shared_limits():
    _, target = read_rows(["<0.01;", "<0.5;", "3;", "0;"], lower=0.05)
    assert (target.limits, target.row_limits[0].tolist()) == ((0.05, INF), [0.05, 0.5, 0.05, 0.05])
    assert read_rows(["1;", "2;"], lower=0.05)[1].row_limits is None


def test_a_flagged_row_without_a_value_is_at_its_limit():
    _, target = read_rows([";1;0.2", "3;0;0.4"], "y;c;limit", censored="c", lower="limit")
    assert target.readings.tolist() == [0.2, 3]


def test_declared_codes_and_spreadsheet_errors_are_missing():
    cells = ["1.5", "-999.0", "Off", "#DIV/0!", "#WERT!", "Err:502", "-8888.00", "9.9e36"]
    _, target = read_rows([f"{cell};a" for cell in cells], missing=[-999.0, "off", "-8888", 9.9e36])
    np.testing.assert_array_equal(target.readings, [1.5] + [np.nan] * 7)


@pytest.mark.parametrize(
    ("cell", "keys"), [("999", {"missing": []}), ("999", {"upper": 999.0}), (">999", {})]
)
def test_a_likely_code_can_be_a_measurement(cell, keys):
    assert read_rows(["1;", f"{cell};", "2;"], **keys)[1].readings.tolist() == [1, 999, 2]


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (["1;", "-999;"], {"lower": 0.0}, "line 3, column y: .* add -999 to data.missing"),
        (["1;", "-999;"], {"missing": [-9999.0]}, "add -999 to data.missing"),
        (["1;0", "-999;1"], {"censored": "c"}, "add -999 to data.missing"),
        (["1;", "<LOD;"], {}, "line 3, column y: '<LOD' has no limit"),
        (["1;", "ND;"], {}, "line 3, .* write a non-detect as its limit"),
        (["1;", "#####;"], {}, "line 3, .* is not a number"),
        (["1;", "<1.250;"], {}, "line 3, .* is ambiguous"),
        (["1;", "<200;"], {"upper": 100.0}, "line 3, .* not below its upper limit 100"),
        (["1;0", "2;maybe"], {"censored": "c"}, "line 3, column c: 'maybe' is not a flag"),
        (["1;0", "2;"], {"censored": "c"}, "line 3, column c: .* does not say whether"),
        (["1;", ">2;<"], {"censored": "c"}, "line 3, column c: .* contradicts"),
        (["1;0", ";1"], {"censored": "c"}, "line 3, column y: .* has no limit"),
        ([*["1.5;"] * 8, "12;"], {}, "line 10, .* is the sum of the column"),
    ],
)
def test_invalid_target_error_names_the_line(rows, keys, message):
    with pytest.raises(InputError, match=message):
        read_rows(rows, **keys)


def test_logarithm_applies_to_readings_and_limits():
    table, target = read_rows(["<0.5;", "0;", "4;", "NA;a"], lower=0.25)
    logs = take_logarithm(table, "y", target, np.log)
    np.testing.assert_allclose(logs.clip_readings(), np.log([0.5, 0.25, 4, np.nan]))
    assert logs.limits == (pytest.approx(math.log(0.25)), INF)
    table, target = read_rows(["4;", "0;"], lower=0.0)
    with pytest.raises(InputError, match=r"line 3, .* data\.transform"):
        take_logarithm(table, "y", target, np.log)
