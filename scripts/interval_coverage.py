"""Measure how often the 95% interval of a slope covers the truth, for stations under the same weather."""

import argparse
from collections.abc import Iterable

import numpy as np
import pandas as pd

import dcm

TRUE_SLOPE = 1.0


def generate_station_table(seed: int, time_count: int, station_count: int) -> pd.DataFrame:
    """y = max(0, 1 + x + noise). Most of the variance of x and of the noise is common to the stations."""
    random = np.random.default_rng(seed)
    times, stations = np.divmod(np.arange(time_count * station_count), station_count)
    x, noise = random.normal(size=(2, time_count))[:, times] + random.normal(0, 0.3, (2, len(times)))
    y = np.maximum(1 + TRUE_SLOPE * x + noise, 0)
    return pd.DataFrame({"time": times, "station": [f"s{index}" for index in stations], "x": x, "y": y})


def measure_coverage(
    seeds: Iterable[int], time_count: int, station_count: int, passes: int | None = None
) -> tuple[float, float]:
    """Return the coverage of the reported intervals, and of those that assume independent rows."""
    is_covered = []
    for seed in seeds:
        table = generate_station_table(seed, time_count, station_count)
        data = {"file": table, "target": "y", "node": "station", "time": "time", "lower": 0, "passes": passes}
        scenario = {"kind": "diffusion", "signature": "none", "ledger": "none", "data": data}
        batch = dcm.run(scenario).summary["batch"]
        low, high = batch["confidence_intervals"]["x"]
        error = abs(batch["coefficients"]["x"] - TRUE_SLOPE)
        is_covered.append(
            (low <= TRUE_SLOPE <= high, error <= 1.96 * batch["independent_standard_errors"]["x"])
        )
    clustered, independent = np.mean(is_covered, axis=0).tolist()
    return clustered, independent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="the number of files for each row")
    file_count = parser.parse_args().files
    print("| times | stations | clustered | as if independent |\n|---|---|---|---|")
    for time_count, station_count in ((10, 10), (40, 10), (200, 3)):
        clustered, independent = measure_coverage(range(file_count), time_count, station_count)
        print(f"| {time_count} | {station_count} | {clustered:.1%} | {independent:.1%} |")


if __name__ == "__main__":
    main()
