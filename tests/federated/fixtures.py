"""Sites with generated rows, and the centralised fit of those rows."""

import numpy as np
import pandas as pd
import pytest

import dcm
from dcm.regression.batch_fit import compute_batch_fit
from dcm.regression.observations import censor_readings
from tests.support.runs import UNSIGNED

SITES = ["north", "south", "east"]
SIGNED = {"signature": "ed25519"}


def generate_sites(row_count=80, seed=0):
    generator, frames = np.random.default_rng(seed), {}
    for site in SITES:
        x, z, noise = generator.normal(size=(3, row_count))
        frames[site] = pd.DataFrame({"x": x, "z": z, "y": (0.3 + x - z / 2 + noise).clip(min=0)})
    return frames


def transform_sites(frames, **columns):
    return {site: frame.assign(**columns) for site, frame in frames.items()}


def write_sites(frames, directory):
    for site, frame in frames.items():
        frame.to_csv(directory / f"{site}.csv", index=False)
    return {site: directory / f"{site}.csv" for site in frames}


def create_scenario(sites=SITES, settings=None, **data):
    data = {"target": "y", "inputs": ["x", "z"], "lower": 0} | data
    return {"kind": "federated", "sites": list(sites), "data": data, **UNSIGNED, **(settings or {})}


def run_sites(frames, settings=None, out=None, min_rows=0, **data):
    return dcm.run(create_scenario(frames, settings, **data), out, data=frames, min_rows=min_rows)


def run_until_stopped(frames, settings=None, out=None, **data):
    with pytest.raises(dcm.Stopped) as stopped:
        run_sites(frames, settings, out, **data)
    return stopped.value


def fit_centrally(frames, target="y", inputs=("x", "z"), lower=0.0):
    rows = pd.concat(frames.values())
    regressors = np.column_stack([np.ones(len(rows)), rows[list(inputs)]])
    nodes = np.zeros(len(rows), np.int64)
    observations = censor_readings(regressors, rows[target].to_numpy(np.float64), nodes, lower, np.inf)
    return compute_batch_fit("pooled", observations, 1, has_per_node_sigma=False)


def get_array(result, key):
    return np.array(list(result.summary[key].values()))
