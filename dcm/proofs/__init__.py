"""`dcm proof`: one round's certified result, which can be verified without the run directory."""
