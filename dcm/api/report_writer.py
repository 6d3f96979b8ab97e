"""`dcm.report`: the report of a run or a sweep, or the comparison of several runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path

from dcm.api.comparison import RunSource, RunSources, list_runs
from dcm.auditing.audit_result import Audit
from dcm.errors import InputError
from dcm.reports.comparison_page import build_comparison_page
from dcm.reports.page import Page
from dcm.reports.report_files import WrittenReport, write_page
from dcm.reports.run_page import build_result_page, build_run_page
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result
from dcm.runs.summary import read_summary
from dcm.storage.run_directory import SUMMARY_FILE, AuditFinding, RunDirectory, is_run_directory
from dcm.sweeps.manifest import MANIFEST_FILE
from dcm.sweeps.report_page import build_sweep_page
from dcm.sweeps.results import Sweep


def report(
    path: RunSource | Sweep | RunSources,
    out: str | Path | None = None,
    *,
    rpc: str | None = None,
    progress: ProgressCallback | None = None,
) -> Path:
    """Write the report of a run or a sweep, or compare a list or dict of runs. Return the path of the page.

    The directory `out` defaults to the run's or sweep's own, and otherwise to a new one. Each run directory
    is audited first, against the chain at `rpc` if its ledger is not in the directory. If an audit fails,
    the page is still written and shows the finding.
    """
    return write_report(path, out, rpc, progress).page_path


def write_report(
    subject: RunSource | Sweep | RunSources,
    out: str | Path | None,
    rpc: str | None,
    progress: ProgressCallback | None,
    on_audit: Callable[[Audit], None] | None = None,
) -> WrittenReport:
    """`on_audit` receives the audit of each run before the page is built."""
    build_page: Callable[[], Page]
    own_directory = None
    if not isinstance(subject, Result | Sweep | str | os.PathLike):
        runs, labels = list_runs(subject)
        sources = list(map(_prefer_directory, runs))
        default_name = "comparison"
        build_page = partial(build_comparison_page, sources, labels, rpc, progress, on_audit)
    elif isinstance(source := _prefer_directory(subject), Result):
        default_name, build_page = "report", partial(build_result_page, source)
    # A run takes precedence, so that adding a sweep manifest to a run directory cannot bypass the audit.
    elif is_run_directory(source):
        own_directory, build_page = source, partial(build_run_page, source, rpc, progress, on_audit)
    elif os.path.lexists(source / MANIFEST_FILE):
        own_directory, build_page = source, partial(build_sweep_page, source)
    else:
        raise InputError(
            f"{source} is neither a run nor a sweep: it contains no {SUMMARY_FILE} and no {MANIFEST_FILE}"
        )
    if out is None:
        return write_page(own_directory or _find_unused_path(default_name), build_page)
    has_own_report = is_run_directory(Path(out)) or os.path.lexists(Path(out, MANIFEST_FILE))
    if has_own_report and not (own_directory and own_directory.samefile(out)):
        raise InputError(f"{out} is a run or a sweep, whose report would be replaced: choose another --out")
    return write_page(Path(out), build_page)


def _prefer_directory(source: RunSource | Sweep) -> Path | Result:
    """Return a result's directory, which can be audited, unless it is gone or holds another run."""
    if isinstance(source, Sweep):
        return source.path
    if not isinstance(source, Result):
        return Path(source)
    if source.path is None or not is_run_directory(source.path):
        return source
    with suppress(AuditFinding):  # the audit reports it
        if read_summary(RunDirectory(source.path))["run"] != source.summary["run"]:
            return source
    return source.path


def _find_unused_path(name: str) -> Path:
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return Path(next(candidate for candidate in names if not os.path.lexists(candidate)))
