"""The table of released Ledger builds, by stored format. No other bytecode is accepted."""

from chain.abi import CURRENT_FORMAT
from chain.contract_build import ContractBuild
from chain.format_1 import Format1Build
from chain.types import ChainError

__all__ = ["CURRENT_FORMAT", "ContractBuild", "get_build", "identify_build"]

_BUILDS = {build.format: build for build in (Format1Build(), ContractBuild(CURRENT_FORMAT))}


def get_build(format: int = CURRENT_FORMAT) -> ContractBuild:
    if format not in _BUILDS:
        raise ChainError(f"format {format!r} has no Ledger build; the formats are {list(_BUILDS)}")
    return _BUILDS[format]


def identify_build(creation_code: bytes, format: int | None = None) -> ContractBuild | None:
    """Return the build that `creation_code` deploys, if any. With `format`, only that build matches."""
    candidates = _BUILDS.values() if format is None else [get_build(format)]
    return next((build for build in candidates if creation_code.startswith(build.bytecode)), None)
