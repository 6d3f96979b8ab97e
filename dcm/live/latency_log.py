"""latencies.bin: the seconds from the start of each round to its certificate, at one aggregator."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dcm.messages.serialization import Array

LATENCY_FILE = "latencies.bin"

_ENTRY_DTYPE = np.dtype([("round", "<i8"), ("seconds", "<f8")])


def append_latency(file: BinaryIO, round_number: int, seconds: float) -> None:
    file.write(np.array((round_number, seconds), _ENTRY_DTYPE).tobytes())


def read_max_latencies(paths: Iterable[Path]) -> Array:
    """Return each round's highest latency in the files `paths`, indexed by round number."""
    entries = np.frombuffer(b"".join(path.read_bytes() for path in paths), _ENTRY_DTYPE)
    max_latencies = np.zeros(int(entries["round"].max(initial=-1)) + 1)
    np.maximum.at(max_latencies, entries["round"], entries["seconds"])
    return max_latencies
