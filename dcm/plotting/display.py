"""The settings under which dcm draws and saves its own figures, and their display in a notebook."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import matplotlib
from matplotlib.figure import Figure

from dcm.plotting.style import figure_style

NOTEBOOK_DPI = 130


@contextmanager
def configure_matplotlib() -> Iterator[None]:
    with figure_style(), matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        # The SVG stores labels as text, so the reader's fonts supply the missing glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def enable_notebook_display(figure: Figure) -> Figure:
    """IPython has no formatter for figures until pyplot has created one, but it honours `_repr_png_`."""
    figure.draw_without_rendering()  # creates the ticks, which take their style from the current settings
    vars(figure)["_repr_png_"] = partial(_render_png, figure)
    return figure


def _render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with configure_matplotlib():
        figure.savefig(buffer, format="png", dpi=NOTEBOOK_DPI)
    return buffer.getvalue()
