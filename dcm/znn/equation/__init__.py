"""Conversion of a scenario's [equation] table to samples of a square system P(t) X = Q(t)."""

from dcm.znn.equation.inline_samples import extract_samples
from dcm.znn.equation.sample_block import Sample, compute_linear_residual
from dcm.znn.equation.sample_source import Equation, build_equation
from dcm.znn.equation.samples_writer import samples_csv
from dcm.znn.equation.settings import EquationSettings

__all__ = [
    "Equation",
    "EquationSettings",
    "Sample",
    "build_equation",
    "compute_linear_residual",
    "extract_samples",
    "samples_csv",
]
