"""The public functions that combine several packages."""
