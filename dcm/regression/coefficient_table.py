"""The columns and notes that the tables of a diffusion fit and a federated fit share."""

from collections.abc import Iterable, Mapping, Sequence


def format_column(
    terms: Iterable[str], values: Mapping[str, float], sigma_value: float | None, format_spec: str
) -> list[str]:
    """Return a cell for each term, and then one for sigma."""
    cells = *map(values.get, terms), sigma_value
    return ["-" if value is None else format(value, format_spec) for value in cells]


def format_test_columns(
    terms: Iterable[str], intervals: Mapping[str, Sequence[float]], p_values: Mapping[str, float]
) -> dict[str, list[str]]:
    """Return the columns of the confidence intervals and the p-values, by header."""
    columns = {
        header: format_column(terms, {term: pair[end] for term, pair in intervals.items()}, None, ".5g")
        for end, header in enumerate(("2.5%", "97.5%"))
    }
    return columns | {"p-value": format_column(terms, p_values, None, ".2g")}


def describe_log_scale(target: str) -> str:
    return (
        f"The model is of ln({target}): predict returns the expected reading on the original scale, or with "
        "latent=True the mean on the log scale"
    )
