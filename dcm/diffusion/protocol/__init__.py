"""The signed rounds: the nodes, the aggregators' computation, and the verification of signed results."""
