"""table.tex: a `tabular` environment that requires no LaTeX package."""

import math

from dcm.sweeps.results import Sweep
from dcm.sweeps.statistics import CONFIDENCE_LEVEL, ConfidenceInterval, PointStatistics

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # Braces prevent ligatures, and keep the preceding row's \\ from reading these as its argument.
        **{character: f"{{{character}}}" for character in "[]*-'`"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def format_latex_table(sweep: Sweep) -> bytes:
    """`dcm reproduce` compares these bytes with stored tables of every format."""
    metrics, seed_count = sweep.nonzero_metrics, len(sweep.plan.seeds)
    header = [*map(escape_latex, [*sweep.axes, *metrics]), "seeds"]
    title = escape_latex(sweep.plan.name)
    lines = [
        f"% {title}: means over the seeds, with {CONFIDENCE_LEVEL:.0%} confidence intervals.",
        rf"\begin{{tabular}}{{{'l' * len(sweep.axes)}{'r' * (len(metrics) + 1)}}}",
        r"\hline",
        " & ".join(header) + r" \\",
        r"\hline",
        *(" & ".join(_format_row(point, metrics, seed_count)) + r" \\" for point in sweep.means),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""]).encode()


def escape_latex(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).translate(_ESCAPES)


def format_interval(interval: ConfidenceInterval) -> str:
    """Use three significant digits, and up to three more if the half-width would otherwise round to 0."""
    mean, half_width, _ = interval
    if not math.isfinite(mean):
        return "--"
    has_width = math.isfinite(half_width)
    magnitude = _compute_exponent(max(abs(mean), half_width if has_width else 0))
    power = 0 if -1 <= magnitude <= 2 else magnitude
    last_digit_exponent = magnitude - 2
    if has_width and half_width > 0:
        last_digit_exponent = max(min(last_digit_exponent, _compute_exponent(half_width)), magnitude - 5)
    values = [mean, half_width] if has_width else [mean]
    text = r" \pm ".join(f"{value / 10.0**power:.{power - last_digit_exponent}f}" for value in values)
    if not power:
        return f"${text}$"
    return rf"$({text}) \times 10^{{{power}}}$" if has_width else rf"${text} \times 10^{{{power}}}$"


def _format_row(point: PointStatistics, metrics: list[str], seed_count: int) -> list[str]:
    columns = [
        escape_latex(str(label).lower() if isinstance(label, bool) else str(label))
        for label in point.labels.values()
    ]
    for metric in metrics:
        interval = point.figures[metric]
        count_suffix = f" ({interval.seeds})" if 0 < interval.seeds < point.succeeded else ""
        columns.append(format_interval(interval) + count_suffix)
    seeds = str(seed_count) if point.succeeded == seed_count else f"{point.succeeded} of {seed_count}"
    return [*columns, seeds + point.format_warning_suffix()]


def _compute_exponent(value: float) -> int:
    """Return the decimal exponent of `value` after rounding it to three significant digits."""
    return max(int(f"{value:.2e}".partition("e")[2]), -300)
