"""The problems of a stream, which read a window of its latest samples."""
