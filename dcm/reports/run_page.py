"""The report page of a run. Its figures show the values that the audit derived, never the stored tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from dcm.auditing.audit_result import Audit
from dcm.auditing.auditor import run_audit
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.comparison_plot import COMPARISON_FIGURE
from dcm.plotting.style import RED
from dcm.plotting.text_formatting import format_count, format_text
from dcm.reports.audit_banner import build_audit_banner, build_result_banner, describe_failed_range
from dcm.reports.consensus_plot import CONSENSUS_FIGURE, plot_consensus_cost
from dcm.reports.html_tables import HtmlTable, build_table
from dcm.reports.node_outcomes import build_node_tiles
from dcm.reports.node_status_plot import NODE_STATUS_FIGURE, plot_node_statuses
from dcm.reports.page import Page
from dcm.reports.round_inspector import build_inspector_data
from dcm.reports.run_history import RunHistory
from dcm.reports.shell_commands import format_run_options
from dcm.reports.summary_tables import (
    build_identity_table,
    build_kind_tables,
    build_summary_tables,
    build_tiles,
)
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result
from dcm.runs.result_figures import ResultPlotData, create_result_figures
from dcm.runs.stored_run import StoredRun
from dcm.scenarios.kinds import KINDS, get_plot_provider_class
from dcm.storage.formatting import CsvValue
from dcm.storage.run_directory import NODES_FILE, SCENARIO_FILE
from dcm.workload.scenario import Scenario

MAX_SCENARIO_LENGTH = 20_000


def audit_with_history(
    path: Path, rpc: str | None, progress: ProgressCallback | None, on_audit: Callable[[Audit], None] | None
) -> tuple[Audit, RunHistory]:
    """`on_audit` receives the audit's result before anything is plotted."""
    history = RunHistory()
    audit = run_audit(path, progress=progress, observer=history, rpc=rpc)
    if on_audit:
        on_audit(audit)
    if history.run and audit.finding and audit.finding.round is not None:
        history.truncate(audit.finding.round)
    if history.run and audit.sound:
        history.summary = history.run.summary
    return audit, history


def build_run_page(
    path: Path,
    rpc: str | None = None,
    progress: ProgressCallback | None = None,
    on_audit: Callable[[Audit], None] | None = None,
) -> Page:
    audit, history = audit_with_history(path, rpc, progress, on_audit)
    run, banner = history.run, build_audit_banner(audit, history)
    if run is None:
        return Page(format_text(path.resolve().name), "The run directory could not be opened", banner)
    range_note = describe_failed_range(history) if audit.finding else ""
    build_inspector = partial(build_inspector_data, history, range_note, format_run_options(run))
    # An unfinished run's summary lacks these two fields.
    counts = {"rounds": history.round_count, "view_changes": sum(history.views)}
    return Page(
        title=format_text(run.scenario.name),
        subtitle=_format_subtitle(run, history),
        banner=banner,
        tiles={} if audit.finding else build_tiles(run, **counts) | build_node_tiles(run, history),
        leading_tables=build_kind_tables(run, audit),
        figures=_create_figures(run, history, range_note),
        tables=build_summary_tables(run, audit),
        appendices=[
            _build_node_table(history.nodes, NODES_FILE, history.finding_round is not None),
            build_identity_table(run, audit),
        ],
        scenario_text=_format_scenario(run.scenario),
        build_inspector_data=build_inspector if history.derived_round_count else None,
    )


def build_result_page(result: Result) -> Page:
    """The page of a run without a directory, and therefore without an audit or evidence."""
    scenario, no_finding = result.scenario, Audit()
    data = ResultPlotData(result.get_columns(), result.nodes, result.summary, result.arrays.get("solution"))
    return Page(
        title=format_text(scenario.name),
        subtitle=f"{scenario.kind} run · seed {scenario.seed}",
        banner=build_result_banner(result),
        tiles=build_tiles(result),
        leading_tables=build_kind_tables(result, no_finding),
        figures=list(create_result_figures(scenario, data)),
        tables=build_summary_tables(result, no_finding),
        appendices=[_build_node_table(result.nodes, "Result.nodes")],
        scenario_text=_format_scenario(scenario),
    )


def is_run_figure(name: str) -> bool:
    """Whether a run of any kind can have a figure of this name. May import the plots of every kind."""
    return name in (NODE_STATUS_FIGURE, CONSENSUS_FIGURE, COMPARISON_FIGURE) or any(
        name in get_plot_provider_class(kind_name).figure_names for kind_name in KINDS
    )


def _create_figures(run: StoredRun, history: RunHistory, range_note: str) -> list[CaptionedFigure]:
    """`range_note` is empty unless the audit failed."""
    figures = list(history.plot_provider.create_figures(history))
    if history.work_round_count:
        figures.append(plot_node_statuses(history))
    if history.round_count:
        transaction_gas = run.ledger.client.get_gas_by_transaction() if run.ledger else {}
        figures.append(plot_consensus_cost(history, transaction_gas))
    if range_note:  # A figure file can be distributed without the page.
        for captioned_figure in figures:
            captioned_figure.figure.suptitle(
                f"FAILED VERIFICATION: do not use\n{range_note}", color=RED, weight="bold", size=7.5
            )
            captioned_figure.caption += f" {range_note}"
    return figures


def _format_subtitle(run: StoredRun, history: RunHistory) -> str:
    scheme = run.genesis_config.signature
    signing = "unsigned" if scheme == "none" else f"signed with {scheme}"
    worker_count = len(history.nodes) - history.aggregator_count
    size = format_count(worker_count, "worker" if run.workload.is_open else "node")
    return f"{run.scenario.kind} run · {size} · seed {run.scenario.seed} · {signing}"


def _format_scenario(scenario: Scenario) -> str:
    text = format_text(scenario.to_toml().decode(), MAX_SCENARIO_LENGTH)
    if len(text) == MAX_SCENARIO_LENGTH:
        text += f"\n# Truncated: {SCENARIO_FILE} contains the full scenario."
    return text


def _build_node_table(
    nodes: Sequence[Mapping[str, CsvValue]], source_name: str, is_truncated: bool = False
) -> HtmlTable:
    nodes = sorted(
        nodes, key=lambda node: (node["silenced"] is None, not node["marks"], not node["attacked"])
    )
    note = "Silenced, marked and attacked nodes are listed first."
    if is_truncated:
        note += " Marks and silencings end at the finding, and final results are omitted."
    return build_table("Nodes", nodes, source_name, note)
