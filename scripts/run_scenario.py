"""Run a scenario from Python, and print its summary."""

import argparse

import dcm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenario", nargs="?", default="paper", help="a built-in name, or a TOML file")
parser.add_argument("--out", help="a new directory for the run")
options = parser.parse_args()

try:
    result = dcm.run(options.scenario, options.out)
except dcm.InputError as error:
    parser.error(str(error))
except dcm.Stopped as stop:
    parser.exit(1, f"{stop}\n")

for key, value in result.summary.items():
    print(f"{key}: {value}")
for name, array in result.arrays.items():
    print(f"result.{name}: an array of shape {array.shape}")
