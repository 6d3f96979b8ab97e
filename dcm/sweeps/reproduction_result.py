"""The result of `dcm.reproduce`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from dcm.storage.table_comparison import ValueComparison

MAX_LISTED_DIFFERENCES = 10


@dataclass
class Reproduction:
    """The result of `dcm.reproduce`. It is true if the replay matched the stored values."""

    tolerance: float = 0.0
    compared: int = 0
    different: int = 0
    differences: list[str] = field(default_factory=list)
    """The first differences, each with its location."""
    largest: float = 0.0
    """The largest difference between two numbers, on the scale of `tolerance`."""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.different

    def add_difference(self, description: str) -> None:
        self.different += 1
        if len(self.differences) < MAX_LISTED_DIFFERENCES:
            self.differences.append(description)

    def add_comparisons(self, location: str, comparisons: Iterable[ValueComparison]) -> None:
        for comparison in comparisons:
            self.compared += 1
            if math.isfinite(difference := comparison.scaled_difference):
                self.largest = max(self.largest, difference)
            if difference > self.tolerance:
                values = f"has {comparison.stored!r:.80}, and the replay gives {comparison.expected!r:.80}"
                self.add_difference(f"{', '.join([location, *comparison.path])}: the directory {values}")
