"""Runs a scenario in a test."""

import dcm

UNSIGNED = {"signature": "none", "ledger": "none"}


def run_unsigned(name="paper", out=None, **overrides):
    """Keys are dotted with two underscores: aggregation__screen."""
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    return dcm.run(dcm.load(name, {**UNSIGNED, **keys}), out)


def run_signed(name="paper", out=None, **overrides):
    return run_unsigned(name, out, **{"signature": "ed25519", "ledger": "embedded", **overrides})


def list_colluders(count, groups=4):
    return [f"w{group}.{index}" for group in range(1, groups + 1) for index in range(1, count + 1)]


def get_silencing_rounds(result):
    return {node["node"]: node["silenced"] for node in result.nodes if node["silenced"] is not None}
