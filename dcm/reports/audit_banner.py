"""The text of a run page's audit banner."""

from collections.abc import Sequence

from dcm.auditing.audit_result import Audit
from dcm.plotting.text_formatting import format_count, format_text
from dcm.reports.node_outcomes import describe_node_outcomes
from dcm.reports.page import AuditBanner
from dcm.reports.run_history import RunHistory
from dcm.reports.shell_commands import format_run_options
from dcm.runs.result import Result
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import COMPLETE, STOPPED

MAX_NOTE_LENGTH = 1000
AUDIT_COMMAND = "dcm audit DIR"


def build_audit_banner(audit: Audit, history: RunHistory) -> AuditBanner:
    if (run := history.run) is None:
        return _build_failure_banner(audit, "No round passed verification.", AUDIT_COMMAND)
    is_signed = run.genesis_config.signature != "none"
    if audit.finding:
        command = AUDIT_COMMAND + format_run_options(run) if is_signed else ""
        banner = _build_failure_banner(audit, describe_failed_range(history), command)
    else:
        warnings = _collect_warnings(audit, run, history)
        # A warning already gives the reason for an early termination.
        termination = history.get_early_termination()
        notes = [note for note in audit.notes if not (termination and termination.reason in note)]
        if is_signed:
            kind_notes = history.plot_provider.get_banner_notes(run.summary)
            banner = _build_sound_banner(audit, run, [*kind_notes, *notes])
        else:
            banner = _build_unsigned_banner(audit, notes)
        banner = banner._replace(warnings=_format_notes(warnings))
    return banner._replace(node_notes=describe_node_outcomes(run, history))


def build_result_banner(result: Result) -> AuditBanner:
    """The banner of a run that has no directory to audit."""
    warnings = result.warnings
    if result.status != COMPLETE:
        warnings.insert(0, f"the run is {result.status}: {result.summary.get('reason', 'it has no summary')}")
    explanation = (
        "Nothing has verified these numbers. For an audit, run with signatures and an output directory."
    )
    return AuditBanner(
        "unaudited", "Not audited: the run has no directory", [explanation], warnings=_format_notes(warnings)
    )


def describe_failed_range(history: RunHistory) -> str:
    """Return the sentence that says where the data on the page of a failed audit end."""
    if not (count := history.derived_round_count):
        return "No round passed verification, so none is shown."
    location = "" if history.finding_round is None else f" in round {history.finding_round}"
    rounds = "round 0" if count == 1 else f"rounds 0 to {count - 1}"
    return f"The data end at the finding{location}: {format_count(count, 'round')} passed ({rounds})."


def _collect_warnings(audit: Audit, run: StoredRun, history: RunHistory) -> list[str]:
    """Return the warnings of a passed audit, after the reason for which the run stopped, if it did."""
    warnings = audit.warnings
    if termination := history.get_early_termination():
        if not any(termination.reason in warning for warning in warnings):
            return [f"the run stopped: {termination.reason}", *warnings]
    elif run.summary["status"] == STOPPED:
        return ["the run stopped before its last round; the summary gives its unaudited reason", *warnings]
    return warnings


def _build_failure_banner(audit: Audit, range_note: str, command: str) -> AuditBanner:
    """`command` is empty for an unsigned run."""
    paragraphs = [
        format_text(str(audit.finding), MAX_NOTE_LENGTH),
        f"Do not rely on any file in this run directory. {range_note}",
    ]
    return AuditBanner(
        "failed", "Audit failed" if command else "Unsigned, and damaged", paragraphs, command=command
    )


def _build_unsigned_banner(audit: Audit, notes: Sequence[str]) -> AuditBanner:
    headline = "Not audited: the run is unsigned" + ("" if audit.complete else ", and incomplete")
    explanation = (
        'The run used signature = "none". Its results are consistent with its scenario and its messages, but '
        "nothing authenticates those."
    )
    return AuditBanner("unaudited", headline, [explanation, *_format_notes(notes)])


def _build_sound_banner(audit: Audit, run: StoredRun, notes: Sequence[str]) -> AuditBanner:
    ledger_note = f"{audit.rounds_on_ledger:,} are on the ledger." if run.ledger else "No ledger was checked."
    paragraphs = [f"{audit.rounds:,} rounds were derived again from their signed messages. {ledger_note}"]
    paragraphs += _format_notes(notes)
    command = f"{AUDIT_COMMAND} --expect-head {audit.head}{format_run_options(run)}"
    not_checked = _format_notes(audit.not_checked)
    if audit.complete and audit.unchecked_sites:
        headline = (
            f"Audit passed, but the sums of {format_count(len(audit.unchecked_sites), 'site')} are unchecked"
        )
        return AuditBanner("unchecked", headline, paragraphs, not_checked, command)
    if audit.complete:
        return AuditBanner("sound", "Audit passed: sound and complete", paragraphs, not_checked, command)
    return AuditBanner(
        "incomplete", "Incomplete run: its recorded rounds are sound", paragraphs, not_checked, command
    )


def _format_notes(notes: Sequence[str]) -> list[str]:
    return [format_text(note, MAX_NOTE_LENGTH) for note in notes]
