"""What an audit returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dcm.runs.stored_run import StoredRun
from dcm.storage.run_directory import (
    AuditFinding,
)


@dataclass
class Audit:
    """The result of an audit. It is true if the run directory is sound."""

    finding: AuditFinding | None = None
    complete: bool = False
    """Whether every round of the scenario was run and reported."""
    rounds: int = 0
    """The number of rounds that passed."""
    round: int | None = None
    """The one round that was audited, if it was not the whole run."""
    rounds_on_ledger: int = 0
    head: str | None = None
    aggregators: Sequence[str] = ()
    """The addresses of the founding aggregators, in group order."""
    successors: dict[str, str] = field(default_factory=dict)
    """The address of each aggregator that a record appointed, by name."""
    warnings: list[str] = field(default_factory=list)
    """Reasons not to rely on the result of a sound run, such as a fit that has not converged."""
    notes: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    unchecked_sites: list[str] = field(default_factory=list)
    """The sites of a federated run whose sums were not checked. Any of them could have set the fit."""

    @property
    def sound(self) -> bool:
        return self.finding is None

    def __bool__(self) -> bool:
        return self.sound

    def as_dict(self) -> dict[str, Any]:
        return {"sound": self.sound, **vars(self), "finding": self.finding and vars(self.finding)}


def list_assumptions(run: StoredRun) -> list[str]:
    """What no audit can check."""
    return [
        "That the scenario and its data are accurate, and who holds the keys.",
        *run.genesis_config.describe_uncommitted_rules(run.scenario),
        "Messages that no record holds: an aggregator can leave results out.",
    ]
