"""Consensus of the aggregators on one record per round. The numerics are behind `Computation`."""
