"""The exit codes of the `dcm` program."""

SUCCESS = 0
NEGATIVE_RESULT = 1
"""An audit has a finding, a replay differs, or a run stopped."""
ERROR = 2
"""The input is invalid, or the command could not reach a result."""
INTERRUPTED = 130
