"""The commands that run a sweep, and that reproduce a run or a sweep."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dcm
from dcm.cli.app import app
from dcm.cli.commands import print_published_files
from dcm.cli.exit_codes import NEGATIVE_RESULT, SUCCESS
from dcm.cli.interrupts import call_on_interrupt
from dcm.cli.options import OverridesOption, PluginsOption, ScenarioArgument, check_decodable, parse_overrides
from dcm.cli.progress import show_progress
from dcm.cli.terminal import escape_unprintable, format_value, print_error, print_table, print_warnings
from dcm.cli.verdicts import Verdict, VerdictCommand

if TYPE_CHECKING:
    from dcm.sweeps.statistics import ConfidenceInterval

MAX_PRINTED_POINTS = 40
MAX_PRINTED_METRICS = 6

_TOKEN_PATTERN = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'|.""", re.DOTALL)

JobsOption = Annotated[
    int | None, typer.Option(metavar="N", help="The number of local processes. [default: one per core]")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Run the cells on this Dask cluster.")
]


@app.command("sweep")
def run_sweep(
    scenario_source: ScenarioArgument,
    seed_count: Annotated[
        int,
        typer.Option("--seeds", metavar="N", help="The number of seeds, starting at the scenario's seed."),
    ],
    output_directory: Annotated[
        Path,
        typer.Option("--out", metavar="DIR", help="A new directory, or this sweep's directory to resume it."),
    ],
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="An axis of the grid: attacks.1.size=0.1,1.")
    ] = None,
    assignments: OverridesOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Run a grid of unsigned runs, and write results.csv, table.tex and a report."""
    from dcm.sweeps.results import describe_warned_cells

    axes, overrides = parse_axes(vary or ()), parse_overrides(assignments)
    with (
        call_on_interrupt(lambda: print_error("interrupted: repeat the command to resume")),
        show_progress("cells", is_terminal_only=True) as progress,
    ):
        sweep = dcm.sweep(
            scenario_source,
            output_directory,
            seeds=seed_count,
            vary=axes,
            overrides=overrides,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            on_publish=partial(print_published_files, "the sweep directory"),
        )
    _print_means(sweep, seed_count)
    failed_rows = sweep.failed
    counts = f"{len(sweep.rows)} cells, {len(failed_rows)} failed, {sweep.resumed} resumed"
    location = escape_unprintable(str(output_directory))
    print(f"\n{counts}: results.csv, table.tex and report.html are in {location}")
    if warned_rows := [row for row in sweep.rows if row["warning"]]:
        print_warnings([describe_warned_cells(warned_rows, len(sweep.rows))])
    if failed_rows:
        print_error(f"cell {failed_rows[0]['cell']} failed: {failed_rows[0]['reason']}")
    raise typer.Exit(NEGATIVE_RESULT if len(failed_rows) == len(sweep.rows) else SUCCESS)


@app.command("reproduce", cls=VerdictCommand)
def reproduce_directory(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run or sweep directory.")],
    cell: Annotated[int | None, typer.Option(metavar="N", help="Only this cell of results.csv.")] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="X", help="The tolerance for another machine's rounding, such as 1e-6.")
    ] = 0.0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Replay a run or a sweep from its directory. Exit 0: the results match. 1: they differ."""
    with show_progress("replay") as progress:
        reproduction = dcm.reproduce(
            directory, cell=cell, tolerance=tolerance, jobs=jobs, scheduler=scheduler, progress=progress
        )
        context.ensure_object(Verdict).is_negative = not reproduction
    if reproduction:
        precision = f"agree to {reproduction.largest:.1e}" if reproduction.largest else "are identical"
        print(f"reproduced: {reproduction.compared} values {precision}")
    else:
        print(f"DIFFERENT: in {reproduction.different} of {reproduction.compared} values")
        if reproduction.largest:
            print(f"The largest difference is {reproduction.largest:.1e}; --tolerance allows for rounding.")
    for line in (*reproduction.differences, *reproduction.notes):
        print(escape_unprintable(line))


def parse_axes(options: Sequence[str]) -> dict[str, list[Any]]:
    from dcm.scenarios.loading import parse_value

    axes: dict[str, list[Any]] = {}
    for option in options:
        check_decodable("--vary", option)
        key, _, text = (part.strip() for part in option.partition("="))
        values = _split_values(text)
        if not (key and all(values)):
            raise dcm.InputError(f"--vary {option}: expected KEY=A,B, as in --vary equation.noise=0,0.01")
        if key in axes:
            raise dcm.InputError(f"--vary {key} is given twice: list all its values in one option")
        axes[key] = [parse_value(value) for value in values]
    return axes


def _split_values(text: str) -> list[str]:
    """Split at commas outside quotes and brackets, so that a value may be a list or `max(t, 1)`."""
    values, depth = [""], 0
    for token in _TOKEN_PATTERN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


def _print_means(sweep: dcm.Sweep, seed_count: int) -> None:
    metrics = sweep.nonzero_metrics[:MAX_PRINTED_METRICS]
    rows = [
        [
            *map(format_value, point.labels.values()),
            *(_format_interval(point.figures[metric]) for metric in metrics),
            f"{point.succeeded}/{seed_count}{point.format_warning_suffix()}",
        ]
        for point in sweep.means[:MAX_PRINTED_POINTS]
    ]
    print_table(rows, [*sweep.axes, *metrics, "seeds"])
    if len(rows) < len(sweep.means) or metrics != sweep.nonzero_metrics:
        print("... the rest is in table.tex")


def _format_interval(interval: ConfidenceInterval) -> str:
    if not interval.seeds:
        return "-"
    mean = format_value(interval.mean)
    return f"{mean} ± {interval.half_width:.2g}" if math.isfinite(interval.half_width) else mean
