"""Message delivery between nodes: the simulated network and the live transport."""
