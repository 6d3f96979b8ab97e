"""Keys, serialization, the signed envelope, and the node interface."""
