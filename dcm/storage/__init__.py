"""Files: run directories, frame logs, atomic writes and CSV tables."""
