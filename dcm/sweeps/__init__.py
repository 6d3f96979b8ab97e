"""Sweeps: grids of unsigned runs over paired seeds, their result tables, and reproduction."""
