"""The interfaces that a kind of scenario implements."""
