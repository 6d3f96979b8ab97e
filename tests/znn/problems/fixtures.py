"""Scenarios of the forms `nonlinear` and `minimize`."""

import dcm
from tests.support.runs import UNSIGNED

ALL_MODELS = ("znn1", "znn2", "znn3", "znn4", "znn5")


def create_equation(expression, initial=0, **keys):
    return {"form": "nonlinear", "variables": ["x"], "F": [expression], "initial": [initial], **keys}


def create_minimization(objective, **keys):
    return {"form": "minimize", "variables": ["x", "y"], "objective": objective, **keys}


def create_scenario(equation, models=("znn1",), rounds=20, workers=1, **keys):
    groups = [
        {"workers": workers, **({"model": model} if isinstance(model, str) else model)} for model in models
    ]
    return {
        "kind": "znn",
        "rounds": rounds,
        "period": 0.01,
        "equation": equation,
        "groups": groups,
        **UNSIGNED,
        **keys,
    }


def run_equation(*arguments, **keys):
    return dcm.run(create_scenario(*arguments, **keys))


def count_marks(result):
    return {node["node"]: node["marks"] for node in result.nodes if node["marks"]}
