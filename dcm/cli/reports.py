"""The command that writes the report of a run or a sweep, or compares runs."""

from pathlib import Path
from typing import Annotated

import typer

import dcm
from dcm.cli.app import app
from dcm.cli.options import ExplicitRpcOption, PluginsOption
from dcm.cli.progress import show_progress
from dcm.cli.terminal import print_table, print_warnings
from dcm.cli.verdicts import Verdict, VerdictCommand


@app.command("report", cls=VerdictCommand)
def report_directory(
    context: typer.Context,
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A run or sweep directory, or runs to compare.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output directory. Default: DIR itself, or a new comparison/."),
    ] = None,
    rpc: ExplicitRpcOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Write report.html, and the figures as SVG and PDF. Each run is audited first. Exit 1: a finding."""
    from dcm.api.report_writer import write_report
    from dcm.reports.report_files import FIGURES_DIRECTORY

    verdict, warnings = context.ensure_object(Verdict), []

    def record_audit(audit: dcm.Audit) -> None:
        verdict.is_negative |= not audit.sound
        warnings.extend(audit.warnings)

    is_comparison = len(directories) > 1
    with show_progress("report") as progress:
        subject = directories if is_comparison else directories[0]
        page_path, banner = write_report(subject, out, rpc, progress, record_audit)
        verdict.is_negative = banner.status == "failed"
    print_table(
        [
            ("status", banner.format_title()),
            *(("run", run_verdict) for run_verdict in banner.paragraphs if is_comparison),
            ("page", str(page_path)),
            ("figures", str(page_path.parent / FIGURES_DIRECTORY)),
        ]
    )
    print_warnings(list(banner.warnings) if is_comparison else warnings)
