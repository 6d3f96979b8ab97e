"""Tables and scenarios for tests that fit a file."""

import numpy as np
import pandas as pd

import dcm
from tests.diffusion.fixtures import UNSIGNED

SIGNED = {"signature": "ed25519", "signed_rounds": 14}


def generate_readings(row_count=600, seed=0):
    """y = 0.5 + a - 2b + noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-1, 1, (row_count, 2)), columns=["a", "b"])
    return table.assign(y=0.5 + table.a - 2 * table.b + 0.5 * random.standard_normal(row_count))


TABLE = generate_readings()
SMALL_TABLE = generate_readings(60)
WIDE_TABLE = SMALL_TABLE.set_axis(["Brest", "Rennes", "Vannes"], axis=1).assign(time=np.arange(60) * 10)
# Its names need escaping in HTML and in CSV, or resemble numbers.
SITE_TABLE = (
    generate_readings(400).assign(site=["<i>", "=1+1", "Brest", "007"] * 100).rename(columns={"a": "<b>a"})
)


def replace_cell(table, row, column, value):
    table = table.astype(object)
    table.loc[row, column] = value
    return table


def load_file_scenario(directory, table, overrides=None, **data):
    """Write `table` (a DataFrame or text) to `directory`, and load an unsigned scenario that fits it."""
    text = table if isinstance(table, str) else table.to_csv(index=False)
    (directory / "rows.csv").write_text(text, "utf-8")
    target = {} if data.get("layout") == "wide" else {"target": "y"}
    keys = {"kind": "diffusion", **UNSIGNED, "data": {"file": directory / "rows.csv", **target, **data}}
    return dcm.load(keys, overrides)


def load_file_source(directory, table, overrides=None, **data):
    return load_file_scenario(directory, table, overrides, **data).experiment.source


def load_signed_fit(directory, overrides=None):
    return load_file_scenario(
        directory, SITE_TABLE, SIGNED | (overrides or {}), node="site", lower=0, holdout=0.1
    )
