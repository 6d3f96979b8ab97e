"""Equations as functions of t, and the scenarios and inputs that stream them."""

import numpy as np

import dcm
from tests.support.runs import UNSIGNED

PERIOD = 0.035


def compute_P(t):
    return np.array([[3 + np.sin(2 * t), np.cos(2 * t)], [-np.cos(t), 3 + np.sin(t)]])


def compute_Q(t):
    return np.array([[np.sin(3 * t), np.cos(2 * t)], [2 * np.cos(t), np.sin(2 * t) + 1]])


SQUARE = {"P": compute_P, "Q": compute_Q}
STREAM = {"shapes": {"P": [2, 2], "Q": [2, 2]}}


def list_groups(*models, workers=1):
    return [{"model": model, "workers": workers} for model in models]


def create_scenario(matrices=SQUARE, **keys):
    stream = {"shapes": {name: list(function(0).shape) for name, function in matrices.items()}}
    return {"kind": "znn", **UNSIGNED, "stream": stream, "groups": list_groups("znn1"), **keys}


def list_rows(times, matrices=SQUARE, start_time=0.0):
    return [
        {"t": start_time + t, **{name: function(t) for name, function in matrices.items()}} for t in times
    ]


def run_stream(times, matrices=SQUARE, out=None, **keys):
    return dcm.run(create_scenario(matrices, **keys), out, input=list_rows(times, matrices))


def encode_row(row):
    return np.concatenate([np.ravel(value) for value in row.values()]).astype("<f8").tobytes()


def format_csv(rows):
    names = [
        f"{name}_{i + 1}_{j + 1}"
        for name, matrix in rows[0].items()
        if name != "t"
        for i, j in np.ndindex(matrix.shape)
    ]
    lines = [",".join(map(repr, np.frombuffer(encode_row(row)).tolist())) for row in rows]
    return "\n".join([",".join(["t", *names]), *lines, ""])
