"""The size limits of a data file."""

MAX_BYTES = 250_000_000
MAX_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # after decompression
MAX_WORKBOOK_CELLS = 20_000_000  # from A1 to the last row and column: calamine allocates the empty cells too
