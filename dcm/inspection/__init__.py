"""`dcm show`: tables that describe a run, a round or a node. This is not an audit."""
