"""A federated fit against the centralised fit of the same rows."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import dcm
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import time_call
from dcm.federated.scenario import FederatedScenario
from dcm.federated.site_rows import read_site_rows
from dcm.regression.batch_fit import compute_batch_fit
from dcm.regression.observations import Observations
from dcm.workload.private_data import SiteFile

SITE_COUNT, ROWS_PER_SITE, INPUT_COUNT = 10, 100_000, 7


def write_site_files(directory: Path, inputs: Sequence[str]) -> dict[str, Path]:
    generator, files = np.random.default_rng(0), {}
    weights = generator.uniform(-1, 1, len(inputs))
    for number in range(SITE_COUNT):
        x = generator.normal(0, 1, (ROWS_PER_SITE, len(inputs)))
        readings = (0.5 + x @ weights + generator.normal(0, 1, len(x))).clip(min=0)
        files[f"site{number}"] = path = directory / f"site{number}.csv"
        pd.DataFrame(x, columns=list(inputs)).assign(y=readings).round(5).to_csv(path, index=False)
    return files


def read_pooled_rows(scenario: FederatedScenario, files: dict[str, Path]) -> Observations:
    parts = [
        read_site_rows(scenario.data, site, SiteFile(str(path), path.read_bytes(), b"")).observations
        for site, path in files.items()
    ]
    return Observations(*map(np.concatenate, zip(*parts, strict=True)))


def time_rounds(scenario: FederatedScenario, files: dict[str, Path]) -> float:
    with dcm.deploy(scenario, data=files) as deployment:
        return time_call(deployment.run, repeats=1)


def run_benchmarks() -> Iterator[Row]:
    inputs = [f"x{number}" for number in range(INPUT_COUNT)]
    with tempfile.TemporaryDirectory() as directory:
        files = write_site_files(Path(directory), inputs)
        data = {"target": "y", "inputs": inputs, "lower": 0}
        scenario = dcm.load({"kind": "federated", "sites": list(files), "data": data})
        assert isinstance(scenario, FederatedScenario)
        rows = read_pooled_rows(scenario, files)
        fit_seconds = time_call(lambda: compute_batch_fit("the pooled rows", rows, 1, False), repeats=2)
        read_seconds = time_call(lambda: read_pooled_rows(scenario, files), repeats=1)
        round_seconds = time_rounds(scenario, files)
        run_seconds = time_call(lambda: dcm.run(scenario, data=files), repeats=1)
    job = f"{SITE_COUNT} sites of {ROWS_PER_SITE:,} rows, {INPUT_COUNT + 1} weights, signed, in one process"
    yield Row(
        f"{job}: `dcm.run` from CSV files",
        f"{run_seconds:.1f} s",
        f"reading them, and the centralised fit: {read_seconds + fit_seconds:.1f} s",
        format_ratio(run_seconds / (read_seconds + fit_seconds)),
    )
    yield Row(
        "the same, its rounds alone",
        f"{round_seconds:.2f} s",
        f"the centralised fit of rows in memory: {fit_seconds:.2f} s",
        format_ratio(round_seconds / fit_seconds),
    )
