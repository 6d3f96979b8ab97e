"""The check that a rule returns real matrices."""

from typing import Any

import numpy as np

from dcm.errors import InputError


def reject_complex_output(rule_description: str, *matrices: Any) -> None:
    """Serialization would discard the imaginary parts."""
    if any(map(np.iscomplexobj, matrices)):
        raise InputError(
            f"{rule_description} returned complex numbers: it must return real matrices, which for a "
            "complex equation have the rows of the real part, then those of the imaginary part"
        )
