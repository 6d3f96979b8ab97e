"""For each verdict code, a scenario that gives it."""

from tests.diffusion.file_fixtures import TABLE, load_file_scenario, replace_cell

_OVERRIDES = {
    "attacks": {"attacks": [{"kind": "link", "nodes": [2]}], "estimator.combine": "metropolis"},
    "adapt-rule": {"estimator.adapt": "lms"},
    "forgetting": {"estimator.forgetting": 0.01},
    "combine-rule": {"estimator.combine": "none"},
    "fixed-passes": {"data.passes": 1},
}


def load_verdict_case(directory, code, overrides=None):
    """Except for "converged" and "spoiled", the scenario gives `code` if its fit does not converge."""
    table = replace_cell(TABLE, 7, "y", 9999) if code in ("outlier", "spoiled") else TABLE
    return load_file_scenario(
        directory, table, _OVERRIDES.get(code, {}) | (overrides or {}), lower=0, missing=[]
    )
