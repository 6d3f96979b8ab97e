import math

PERIOD = 0.05
SETTINGS = {"kind": "znn", "period": PERIOD, "signature": "ed25519", "ledger": "none"}


def create_scenario(group_count=1, timeout=None, **settings):
    stream = {"shapes": {"P": [2, 2], "Q": [2]}} | ({"timeout": timeout} if timeout else {})
    groups = [{"model": "znn2", "workers": 1}] * group_count
    return SETTINGS | {"stream": stream, "groups": groups} | settings


def create_sample(index):
    t = index * PERIOD
    return {"t": t, "P": [[3 + math.sin(t), 0.5], [math.cos(t), 2.0]], "Q": [math.cos(2 * t), t]}
