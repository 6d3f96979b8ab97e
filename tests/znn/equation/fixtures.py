from pathlib import Path

import numpy as np

import dcm
from dcm.znn.equation import EquationSettings, build_equation


def load_samples(content, **settings):
    """Build an equation from the content of a samples file named log.csv."""
    content = content.encode() if isinstance(content, str) else content
    return build_equation(EquationSettings(samples="log.csv", **settings), 99.0, {"log.csv": content})


def compute_P(t):
    return np.array([[3 + np.sin(t), t / 7], [1e-9 * t, 3]])


def compute_Q(t):
    return np.array([np.cos(t), t * t])


def run_equation(equation, model="znn5", out=None, rounds=20, period=0.01, **settings):
    scenario = {
        "kind": "znn",
        "signature": "ed25519" if out else "none",
        "ledger": "none",
        "rounds": rounds,
        "period": period,
        "equation": equation,
        "groups": [{"model": model, "workers": 1}],
    }
    return dcm.run(scenario | settings, out)


def run_example(name, overrides=None):
    path = Path(__file__).parents[3] / "examples" / f"{name}.toml"
    return dcm.run(dcm.load(path, {"signature": "none", "ledger": "none", **(overrides or {})}))
