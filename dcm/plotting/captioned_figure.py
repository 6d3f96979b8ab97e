"""A matplotlib figure with its title and caption."""

import io
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

DATE_METADATA_KEYS = {"svg": "Date", "pdf": "CreationDate"}
FILE_FORMATS = tuple(DATE_METADATA_KEYS)


@dataclass
class CaptionedFigure:
    name: str
    """The stem of the figure's file names."""
    title: str
    caption: str
    figure: Figure
    round_axes: Axes | None = None
    """The axes whose x axis is the round number. On the page, a click in them selects a round."""

    def render_files(self) -> dict[str, bytes]:
        """Return the file contents by format. They contain no date, so the output is reproducible."""
        contents = {}
        for file_format, date_key in DATE_METADATA_KEYS.items():
            buffer = io.BytesIO()
            self.figure.savefig(buffer, format=file_format, metadata={date_key: None})
            self.figure.set_layout_engine("none")  # Layout dominates the cost, so compute it only once.
            contents[file_format] = buffer.getvalue()
        return contents
