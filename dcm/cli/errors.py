"""Describes an exception in one line, without importing a module: an import may be what has failed."""

import sys
import traceback
from pathlib import Path

from dcm.errors import InputError


def describe_expected_error(error: BaseException) -> str | None:
    """Return None if `error` indicates a defect of dcm."""
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, InputError) or is_environment_error(error):
        return str(error)
    return describe_plugin_error(error)


def describe_error(error: BaseException) -> str:
    if message := describe_expected_error(error):
        return message
    frames = traceback.extract_tb(error.__traceback__)
    location = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"unexpected {type(error).__name__}{location}: {error}"


def describe_plugin_error(error: BaseException) -> str | None:
    plugins = sys.modules.get("dcm.scenarios.plugins")
    message: str | None = plugins.describe_plugin_error(error) if plugins else None
    return message


def is_environment_error(error: BaseException) -> bool:
    """Whether the machine or the chain has failed."""
    chain_error = getattr(sys.modules.get("chain.types"), "ChainError", OSError)
    return isinstance(error, OSError | MemoryError | chain_error)
