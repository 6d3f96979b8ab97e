"""The figure style: sized for a paper, and readable in greyscale or with colour-vision deficiency."""

from contextlib import AbstractContextManager

from matplotlib import rcsetup, style

# Okabe and Ito's palette, with grey instead of its yellow, which has too little contrast for a line.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY, INK, GREY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#1a1a1a",
    "#888888",
)
ARM_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, GREY)
"""Robot arms cycle through these. Red is left for limits, and ink for the target."""
LINE_STYLES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1))) * 2
MARKERS = "os^Dv<>P"
FIGURE_WIDTH = 5.0
"""In inches. The text stays legible in one column of a journal, and on a phone."""
FIGURE_HEIGHT = 3.1
LINE_WIDTH = 1.1

_RC_PARAMS = {
    "figure.figsize": (FIGURE_WIDTH, FIGURE_HEIGHT),
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS, linestyle=LINE_STYLES),
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": LINE_WIDTH,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType: publishers reject Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "dcm",  # Makes the element ids reproducible.
}


def figure_style() -> AbstractContextManager[None]:
    """Return a context in which matplotlib figures are created and saved in the style of a report."""
    return style.context(["default", _RC_PARAMS])
