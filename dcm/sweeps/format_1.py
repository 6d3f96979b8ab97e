"""What only format 1 directories need. They can be reported and reproduced, but not resumed."""

from copy import replace
from pathlib import Path

from dcm.errors import InputError
from dcm.sweeps.cell import CellResult
from dcm.sweeps.manifest import Manifest


def convert_cell_result(result: CellResult, stored_format: int) -> CellResult:
    """The tables of format 1 have no warnings."""
    return replace(result, warning=None) if stored_format == 1 else result


def check_resumable(directory: Path, manifest: Manifest) -> None:
    """Reject a format 1 sweep: its code digest was computed from bytecode, and cannot be verified."""
    if manifest.format != 1:
        return
    if manifest.status == "complete":
        advice = "`dcm report` and `dcm reproduce` still read it; to run it again, choose another --out"
    else:
        advice = f"finish it with dcm {manifest.versions.get('dcm', '0.1.0'):.20}, or choose another --out"
    raise InputError(
        f"the {manifest.status} sweep in {directory} has format 1 and cannot be resumed: {advice}"
    )
