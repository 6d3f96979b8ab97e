"""The graph of nodes: its settings, generated shapes, and edge and coordinate files."""
