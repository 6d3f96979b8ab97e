"""A live consortium: the simulator's nodes, one process each, connected by sockets."""
