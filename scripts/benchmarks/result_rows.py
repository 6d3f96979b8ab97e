"""A row of the tables in docs/performance.md."""

from typing import NamedTuple


class Row(NamedTuple):
    job: str
    measured: str
    baseline: str = ""
    """The lower bound or the peer, measured in the same run."""
    ratio: str = ""


def format_ratio(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.2f}×"
