"""The interface between a scenario kind's plots and the report of a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from dcm.consensus.round import RoundResult
from dcm.messages.serialization import Array
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.storage.formatting import CsvValue


class PlotData(Protocol):
    """The part of a run's history that a plot provider reads: what the audit derived, or a result's arrays.

    It ends at the audit's finding, if there is one, although `add_round` may have received later rounds.
    """

    @property
    def round_count(self) -> int:
        """The number of certified rounds that passed the audit."""

    @property
    def columns(self) -> Mapping[str, Array]:
        """The `round` column of rounds.csv and the columns that the provider selected, in file order."""

    @property
    def nodes(self) -> Sequence[Mapping[str, CsvValue]]:
        """The rows of nodes.csv: the aggregators, then the workers in order of admission."""

    @property
    def rejections(self) -> NDArray[np.int64]:
        """`PlotProvider.rejections` of the first `round_count` rounds, one triple per row."""

    @property
    def solutions(self) -> NDArray[Any] | None:
        """`Result.solution`, if the data are a result's. `add_round` has then not been called."""

    @property
    def summary(self) -> Mapping[str, Any]:
        """The fields of summary.json. Empty if the audit failed."""

    @property
    def is_summarised(self) -> bool:
        """Whether summary.json holds metrics for exactly `round_count` rounds."""


def count_rows(data: PlotData) -> int:
    """A stream's ending has no row, and a round's row is written only when the next round has tested it."""
    return len(data.columns["round"])


class ColumnGroup(NamedTuple):
    """Columns of rounds.csv that the page's round inspector includes or omits together."""

    name: str
    """Shown to the reader if the group is omitted."""
    columns: Sequence[str]
    has_full_precision: bool = False
    """Whether the inspector shows seven significant digits instead of four."""
    is_elapsed_time: bool = False
    """Whether the inspector shows the difference from the first value."""


class StickFigure(NamedTuple):
    """Arms in space, which the round inspector draws for the selected round."""

    frames: Array
    """By frame, point and coordinate. The points are those of each arm, and then the target."""
    point_counts: Sequence[int]
    """For each arm. Its points are the base, the joints, the tool and the object that it holds."""
    rounds_per_frame: int
    period: float
    """The duration of a round in seconds, for playback."""


class PlotProvider(Protocol):
    """A scenario kind's contribution to the report of a run. Its constructor takes the scenario."""

    figure_names: ClassVar[Sequence[str]]
    """The name of every figure that `create_figures` can yield, for the removal of stale files."""

    @property
    def mark_description(self) -> str:
        """One sentence that says when a node is marked."""

    @property
    def rejections(self) -> Sequence[int]:
        """Flattened triples: round number, index of the rejecting founder, index of the rejected founder."""

    def select_columns(self, header: Sequence[str]) -> Sequence[ColumnGroup]:
        """Select the columns of rounds.csv to keep, in descending priority for the page's size budget."""

    def add_round(self, result: RoundResult) -> None:
        """Collect what the figures need from a round that passed the audit."""

    def get_banner_notes(self, summary: Mapping[str, Any]) -> Sequence[str]:
        """Return sentences that qualify a passed audit. They must follow from audited fields of `summary`."""

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]: ...


@runtime_checkable
class StickFigureProvider(Protocol):
    """An optional extension of PlotProvider."""

    def create_stick_figure(self, data: PlotData) -> StickFigure | None: ...
