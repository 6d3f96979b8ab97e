"""The [data] table and its sample sources: simulated systems and users' files."""
