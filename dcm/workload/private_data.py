"""What a driver needs to give a worker a private file. Such a worker is a site."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from dcm.consensus.computation import ComputationState
from dcm.consensus.round import RoundResult
from dcm.messages.node import Node

SALT_SIZE = 32
DATA_FRAME_NAME = "the DataFrame"
"""The name of a `SiteFile` that was generated in memory, and of its copy on disk. It is always UTF-8."""
MAX_IDLE_DELAY = 60.0
"""The longest delay between two live rounds while a site's result is missing, in seconds."""


class SiteFile(NamedTuple):
    """A site's private input. No part of it may enter a scenario, a roster or a run directory."""

    name: str
    """The path as the user gave it, for the site's own error messages."""
    content: bytes
    salt: bytes
    min_rows: int | None = None
    """The fewest censored, and uncensored, rows that the site contributes. None selects the default."""


class LoadedSite(Protocol):
    """A file that `Scenario.load_site` has parsed and checked. It is immutable."""

    @property
    def file(self) -> SiteFile: ...


type LoadedSites = Mapping[str, LoadedSite]
type SiteSources = Mapping[str, Any]
"""By site name, the path of a file or a pandas DataFrame."""


@runtime_checkable
class SiteNode(Node, Protocol):
    """A worker with a private file. Its replies are deterministic, so it may repeat any after a restart."""

    @property
    def durable_state(self) -> bytes:
        """A live driver stores this whenever it changes, before it sends the actions that changed it."""

    def restore_state(self, durable_state: bytes, /) -> None:
        """Raises InputError if the file or the salt is not the one that the site has committed to."""


class SiteCheck(Protocol):
    """Recomputes a site's messages from its file and salt, for the audit."""

    def check_round(self, round_result: RoundResult, /) -> None:
        """Raise ProtocolViolation unless the site's result in this round, if any, follows from the file."""

    @property
    def is_checked(self) -> bool:
        """Whether the evidence had a commitment of the site."""

    def describe_outcome(self) -> str:
        """A sentence on what was checked, or on why nothing was."""


def get_idle_delay(computation: ComputationState) -> float:
    """Return the seconds by which a live aggregator delays a round. It doubles with each idle round."""
    idle_round_count: int = getattr(computation, "idle_round_count", 0)
    return min(0.05 * 2 ** min(idle_round_count, 20), MAX_IDLE_DELAY) if idle_round_count else 0.0
