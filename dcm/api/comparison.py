"""`dcm.plot_comparison`, and the labels of the runs in a comparison."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from dcm.api.run_reader import open_run
from dcm.errors import InputError
from dcm.plotting.comparison_plot import MAX_LABEL_LENGTH, plot_error_comparison
from dcm.plotting.display import configure_matplotlib, enable_notebook_display
from dcm.plotting.text_formatting import format_label
from dcm.reports.run_labels import choose_labels
from dcm.runs.result import Result

MAX_COMPARED_RUNS = 20

type RunSource = Result | str | Path
type RunSources = Iterable[RunSource] | Mapping[str, RunSource]


def plot_comparison(runs: RunSources) -> Figure:
    """Return the errors of results or run directories in one figure. A mapping's keys are their labels.

    Nothing is audited. `dcm.report` audits each run, and writes the same figure.
    """
    sources, labels = list_runs(runs)
    results = [source if isinstance(source, Result) else open_run(source) for source in sources]
    labels = labels or choose_labels([(result.path, result.find_scenario()) for result in results])
    columns_by_label = {
        label if result.status == "complete" else f"({result.status}) {label}": result.get_columns()
        for label, result in zip(labels, results, strict=True)
    }
    with configure_matplotlib():
        return enable_notebook_display(plot_error_comparison(columns_by_label).figure)


def list_runs(runs: RunSources) -> tuple[list[RunSource], list[str] | None]:
    """Return the runs, and their labels if `runs` is a mapping."""
    if isinstance(runs, str) or not isinstance(runs, Iterable):
        raise InputError(f"expected a list or a dict of runs, not a {type(runs).__name__}")
    sources = list(runs.values() if isinstance(runs, Mapping) else runs)
    if not 1 <= len(sources) <= MAX_COMPARED_RUNS:
        raise InputError(f"a comparison takes 1 to {MAX_COMPARED_RUNS} runs, not {len(sources)}")
    for source in sources:
        if not isinstance(source, Result | str | Path):
            raise InputError(f"expected a dcm.Result or a run directory, not a {type(source).__name__}")
    if not isinstance(runs, Mapping):
        return sources, None
    labels = list(map(str, runs))
    if len({format_label(label, MAX_LABEL_LENGTH) for label in labels}) < len(labels):
        raise InputError(f"the labels of the runs must differ in their first {MAX_LABEL_LENGTH} characters")
    return sources, labels
