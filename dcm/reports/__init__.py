"""Reports: one self-contained HTML page, and its figures as separate files."""
