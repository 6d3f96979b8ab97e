import dcm

UNSIGNED = {"signature": "none", "ledger": "none"}
SIGNED = {"signature": "ed25519", "rounds": 60, "signed_rounds": 30, "trials": 3}
MIXED_ATTACKS = {
    "estimator.poll": 0.5,
    "network.loss": 0.1,
    "rounds": 200,
    "attacks": [
        {"kind": "false-data", "nodes": [2, 3, 6], "count": 2, "start": 30, "ramp": 50},
        {"kind": "link", "nodes": [6, 8], "redraw": True, "start": 70},
        {"kind": "stealth", "nodes": [8, 13], "collude": True},
    ],
}


def load_scenario(overrides=None, **keys):
    """Load `resilient-diffusion`, unsigned and with one trial. In a keyword, `__` stands for a dot."""
    dotted_keys = {key.replace("__", "."): value for key, value in keys.items()}
    return dcm.load("resilient-diffusion", {**UNSIGNED, "trials": 1, **(overrides or {}), **dotted_keys})


def build_experiment(overrides=None, **keys):
    return load_scenario(overrides, **keys).experiment
