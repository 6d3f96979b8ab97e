"""Size limits that several plots share."""

MAX_CURVE_POINTS = 2000
"""Longer curves are downsampled."""
MAX_PLOTTED_TERMS = 30
MAX_PLOTTED_VALUE = 1e150
"""With larger values, matplotlib's tick computation overflows."""

# Less than a heatmap's size in pixels on a phone, so that no browser drops a cell when scaling it.
MAX_HEATMAP_COLUMNS = 220
MAX_HEATMAP_ROWS = 128
MAX_TICK_LABELS = 32
