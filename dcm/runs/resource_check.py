"""Refuses a run that needs more disk space or memory than this machine has."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from dcm.errors import ResourceError
from dcm.workload.protocols import UNLIMITED_ROUND_COUNT, Workload

MAX_ROUND_BYTES = 2**32 - 1
"""The length of a frame of evidence is a uint32."""

_BASE_MEMORY = 100e6
# Messages, their nested copies and the signature cache. Measured on a 100×100 inverse.
_MAX_ROUNDS_OF_EVIDENCE_IN_MEMORY = 50
_COPIES_PER_ROUND = 4
_COPIES_IN_FLIGHT = 8


def check_resources(
    origin: str, workload: Workload, output_directory: Path | None, round_limit: int | None
) -> None:
    """Raises ResourceError. Without `output_directory`, the evidence goes to a temporary file."""
    size, round_count = (
        workload.estimate_size(),
        min(workload.round_count, round_limit or workload.round_count),
    )
    copies = min(_COPIES_IN_FLIGHT + _COPIES_PER_ROUND * round_count, _MAX_ROUNDS_OF_EVIDENCE_IN_MEMORY)
    if round_count == UNLIMITED_ROUND_COUNT:  # the length is unknown, so only the first round must fit
        round_count = 1
    memory_bytes = _BASE_MEMORY + size.arrays + copies * size.round_evidence
    disk_bytes = round_count * (size.round_evidence - size.repeated_evidence)
    disk_bytes += size.table if output_directory else 0
    disk_path = output_directory.parent if output_directory else Path(tempfile.gettempdir())
    limits = [
        ("memory", memory_bytes, get_memory_limit(), "this machine has"),
        ("disk space", disk_bytes, shutil.disk_usage(disk_path).free, f"{disk_path} has"),
        ("evidence in each round", size.round_evidence, MAX_ROUND_BYTES, "the limit is"),
    ]
    excesses = [
        f"about {_format_size(needed)} of {resource}, and {holder} {_format_size(available)}"
        for resource, needed, available, holder in limits
        if needed > available
    ]
    if excesses:
        advice = "use fewer rounds or workers, or a smaller problem"
        raise ResourceError(f"{origin}: the run needs {'; '.join(excesses)}: {advice}")


def get_memory_limit() -> int:
    """The physical memory in bytes, or a container's limit if that is lower."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # there is no container, or its limit is "max"
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.1f} MB"
