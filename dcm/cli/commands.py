"""The commands that run one scenario and read its run directory."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dcm
from dcm.cli.app import app
from dcm.cli.exit_codes import ERROR, NEGATIVE_RESULT
from dcm.cli.options import (
    ExplicitRpcOption,
    KeystoreOption,
    MinRowsOption,
    OutputOption,
    OverridesOption,
    PluginsOption,
    ScenarioArgument,
    SiteDataOption,
    StreamInputOption,
    parse_overrides,
    parse_site_files,
)
from dcm.cli.output_directories import reserve_output_directory
from dcm.cli.progress import show_progress
from dcm.cli.terminal import escape_unprintable, format_value, print_error, print_table, print_warnings
from dcm.cli.verdicts import Verdict, VerdictCommand
from dcm.consensus.node_names import name_founding_aggregators

if TYPE_CHECKING:
    from dcm.runs.recorder import ProgressCallback
    from dcm.workload.scenario import PublishedFile

MAX_PRINTED_COLUMNS = 200


@app.command("list")
def list_builtins() -> None:
    """List the built-in scenarios."""
    print_table(list(dcm.builtins().items()))


@app.command("init")
def init_scenario(
    name: Annotated[str, typer.Argument(help="A built-in scenario.")],
    file: Annotated[Path | None, typer.Argument(help="The output file. [default: NAME.toml]")] = None,
) -> None:
    """Write a commented copy of a built-in scenario."""
    print(f"wrote {escape_unprintable(str(dcm.init(name, file)))}")


@app.command("run")
def run_scenario(
    scenario_source: ScenarioArgument,
    output_directory: OutputOption = None,
    assignments: OverridesOption = None,
    keystore: KeystoreOption = None,
    plugins: PluginsOption = None,
    input_file: StreamInputOption = None,
    site_files: SiteDataOption = None,
    min_rows: MinRowsOption = None,
) -> None:
    """Run a scenario and write its run directory."""
    data = parse_site_files("--data", site_files)
    with prepare_run(scenario_source, assignments, output_directory) as (scenario, run_directory, progress):
        result = dcm.run(
            scenario,
            run_directory,
            progress=progress,
            keystore=keystore,
            input=sys.stdin.buffer if input_file == "-" else input_file,
            data=data,
            min_rows=min_rows,
        )
    print_summary(result, run_directory)


@app.command("audit", cls=VerdictCommand)
def audit_run(
    context: typer.Context,
    run_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    round_number: Annotated[
        int | None,
        typer.Option("--round", metavar="K", help="Verify only this round, and trust the quorum before it."),
    ] = None,
    expect_head: Annotated[
        str | None, typer.Option(metavar="HEX", help="The head that the run must have.")
    ] = None,
    rpc: ExplicitRpcOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    plugins: PluginsOption = None,
    site_files: SiteDataOption = None,
    salt_files: Annotated[
        list[str] | None,
        typer.Option("--salt", metavar="SITE=FILE", help="A site's salt. [default: DIR.salts/SITE.salt]"),
    ] = None,
) -> None:
    """Verify every signature and recompute every record and metric. Exit 0: sound. 1: a finding."""
    verdict = context.ensure_object(Verdict)
    data, salts = parse_site_files("--data", site_files), parse_site_files("--salt", salt_files)
    with show_progress("audit") as progress:
        audit = dcm.audit(
            run_directory,
            round=round_number,
            expect_head=expect_head,
            rpc=rpc,
            progress=progress,
            data=data,
            salts=salts,
        )
        verdict.is_negative = not audit.sound
    if as_json:
        verdict.print_json(audit.as_dict())
    elif audit.finding:
        print(f"FAILED: {escape_unprintable(str(audit.finding))}")
    else:
        headline = "sound and complete" if audit.complete else "sound, but incomplete"
        rounds = f"{audit.rounds} recomputed, {audit.rounds_on_ledger} on the ledger"
        if audit.round is not None:
            headline, rounds = f"round {audit.round} is sound", f"only round {audit.round} is fully verified"
        if audit.warnings:
            headline += ", but do not rely on the result:"
        elif site_count := len(audit.unchecked_sites):
            headline += f", but the fit rests on unchecked sums of {site_count} site{'s' * (site_count > 1)}"
        print(headline)
        print_warnings(audit.warnings)
        print_table(
            [
                ("rounds", rounds),
                ("head", str(audit.head)),
                *zip(name_founding_aggregators(len(audit.aggregators)), audit.aggregators, strict=True),
                *audit.successors.items(),
                *(("note", note) for note in audit.notes),
                *(("not checked", note) for note in audit.not_checked),
            ]
        )


@app.command("submit")
def submit_rounds(
    run_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    rpc: ExplicitRpcOption = None,
    keystore: KeystoreOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Send the certified rounds that the run's chain lacks."""
    round_count = dcm.submit(run_directory, rpc=rpc, keystore=keystore)
    print(f"submitted {round_count} {'round' if round_count == 1 else 'rounds'}")


@app.command("show")
def show_run(
    source: Annotated[
        str, typer.Argument(metavar="DIR", help="A run directory, or with --rpc a contract address.")
    ],
    round_number: Annotated[
        int | None, typer.Option("--round", metavar="K", help="One round, counted from 0.")
    ] = None,
    node_name: Annotated[
        str | None, typer.Option("--node", metavar="ID", help="One node, such as w1.2 or a3.")
    ] = None,
    rpc: ExplicitRpcOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Show the ledger's contents: results, weights, votes, and why a node was silenced."""
    for index, table in enumerate(dcm.show(source, round=round_number, node=node_name, rpc=rpc)):
        print(end="\n" if index else "")
        print_table(*table)


def _load_scenario_with_warnings(source: str, assignments: Sequence[str] | None) -> dcm.Scenario:
    scenario = dcm.load(source, parse_overrides(assignments))
    if variants := [variant["name"] for variant in scenario.table.get("variants", ())]:
        print_error(
            f"running none of the variants: select one with --set variant={variants[0]}, or use sweep"
        )
    for warning in scenario.get_warnings():
        print_error(warning)
    return scenario


def print_published_files(destination: str, files: Iterable[tuple[str, PublishedFile]]) -> None:
    """Name each distinct data file and its columns, before `destination` receives them."""
    for name, columns in dict.fromkeys((name, tuple(file.columns)) for name, file in files):
        listed_columns = ", ".join(columns[:MAX_PRINTED_COLUMNS])
        if len(columns) > MAX_PRINTED_COLUMNS:
            listed_columns += f" and {len(columns) - MAX_PRINTED_COLUMNS:,} more"
        content = f"the columns {listed_columns}" if columns else "the content"
        print_error(f"{destination} publishes {content} of {name}")


def print_scenario_files(destination: str, scenario: dcm.Scenario) -> None:
    print_published_files(destination, scenario.get_published_files().items())
    if notice := scenario.describe_disclosure():
        print_error(notice)


@contextmanager
def prepare_run(
    source: str, assignments: Sequence[str] | None, output_directory: Path | None, has_progress: bool = True
) -> Iterator[tuple[dcm.Scenario, Path, ProgressCallback | None]]:
    """Yield the scenario, its reserved run directory and the progress callback, and report an early stop."""
    scenario = _load_scenario_with_warnings(source, assignments)
    print_scenario_files("the run directory", scenario)
    with (
        reserve_output_directory(output_directory, scenario.name) as output_directory,
        handle_stopped_run(output_directory),
        show_progress("rounds", is_terminal_only=True) if has_progress else nullcontext() as progress,
    ):
        yield scenario, output_directory, progress


@contextmanager
def handle_stopped_run(output_directory: Path | None) -> Iterator[None]:
    """If the run stops early, print its partial summary and the reason, and exit."""
    try:
        yield
    except dcm.Stopped as error:
        print_summary(error.result, output_directory)
        print_error(str(error))
        raise typer.Exit(ERROR if isinstance(error, dcm.InputError) else NEGATIVE_RESULT) from None


def print_summary(
    result: dcm.Result, output_directory: Path | None, extra_rows: Sequence[tuple[str, str]] = ()
) -> None:
    from dcm.workload.summary import Trait, select_keys

    hidden_keys = set(select_keys(result.scenario.summary_type, Trait.NOT_PRINTED))
    if table := result.scenario.tabulate_summary(result.summary):
        hidden_keys.update(table.replaced_keys, table.minor_keys)
    rows = [(key, format_value(value)) for key, value in result.summary.items() if key not in hidden_keys]
    if marked_workers := [
        f"{node['node']} ({node['marks']} {'mark' if node['marks'] == 1 else 'marks'})"
        for node in result.nodes
        if node["marks"] and node["silenced"] is None
    ]:
        rows.append(("marked, not silenced", ", ".join(marked_workers)))
    rows += [*extra_rows, ("directory", str(output_directory))]
    if output_directory and result.scenario.private_sites:
        from dcm.scenarios.site_files import get_salt_directory

        if (salt_directory := get_salt_directory(output_directory)).is_dir():
            rows.append(("salts", f"{salt_directory} (private: a site's audit needs its salt)"))
    print_table(rows)
    if table:
        print()
        print_table(table.rows, table.header)
        print(f"\n{escape_unprintable(table.note)}")
    if warnings := result.warnings:
        print()
        print_warnings(warnings)
