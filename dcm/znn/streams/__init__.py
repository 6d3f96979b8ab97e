"""Streams: each round runs the ordinary computation on a problem that holds only the latest samples."""
