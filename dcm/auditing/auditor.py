"""`dcm.audit`: opens a run directory, audits all its rounds or one, and converts the errors."""

import re
from pathlib import Path

from dcm.auditing.audit_result import Audit
from dcm.auditing.round_audit import audit_round
from dcm.auditing.site_audit import SaltPaths, SiteAudit
from dcm.auditing.whole_audit import AuditObserver, audit_all_rounds
from dcm.errors import InputError
from dcm.parallel import count_cores
from dcm.runs.chain_endpoints import Endpoint, Web3Object, select_endpoint
from dcm.runs.ledger import ChainError
from dcm.runs.recorder import ProgressCallback
from dcm.runs.stored_run import StoredRun
from dcm.storage.run_directory import (
    EVIDENCE_FILE,
    AuditFinding,
)
from dcm.workload.private_data import SiteSources


def audit(
    path: str | Path,
    *,
    round: int | None = None,
    expect_head: str | None = None,
    rpc: str | None = None,
    web3: Web3Object | None = None,
    progress: ProgressCallback | None = None,
    threads: int | None = None,
    data: SiteSources | None = None,
    salts: SaltPaths | None = None,
) -> Audit:
    """Audit a run directory. Raises InputError if `path` is not one, or if it can't be audited.

    Anyone can create a new consortium, so only `expect_head`, or a trusted chain (`rpc`, `web3`), ties a
    directory to a known run. `progress(done, total)` follows each phase in turn: the bytes of a long chain,
    the certified rounds, and the rounds of unsigned trials.

    With `round`, only that round is verified completely, and `not_checked` says what was taken on trust.

    `data` has the file or DataFrame of each site of a federated run that is to be checked. `salts` has the
    path of its salt file, by default `path`.salts/SITE.salt.
    """
    if expect_head is not None:
        expect_head = expect_head.strip().lower().removeprefix("0x")
        if not re.fullmatch("[0-9a-f]{64}", expect_head):
            raise InputError("the expected head must be 64 hexadecimal digits")
    endpoint = select_endpoint(rpc, web3)
    if round is not None and round < 0:
        raise InputError(f"round must be at least 0, not {round}")
    if round is not None and (endpoint is not None or data or salts):
        raise InputError(
            "an audit of one round checks neither a chain nor a site's file: audit the whole run"
        )
    return run_audit(
        path,
        round_number=round,
        expected_head=expect_head,
        rpc=endpoint,
        progress=progress,
        thread_count=threads,
        data=data,
        salts=salts,
    )


def run_audit(
    path: str | Path,
    *,
    round_number: int | None = None,
    expected_head: str | None = None,
    rpc: Endpoint | None = None,
    progress: ProgressCallback | None = None,
    thread_count: int | None = None,
    observer: AuditObserver | None = None,
    data: SiteSources | None = None,
    salts: SaltPaths | None = None,
) -> Audit:
    """With an `observer`, an unsigned run is derived too. Passing then shows only that it is consistent."""
    result = Audit(round=round_number)
    try:
        run = _open_run(path, rpc)
        if run.genesis_config.signature == "none" and not observer:
            raise InputError(f'{path} was run with signature = "none": it holds nothing to audit')
        site_audit = SiteAudit(run.scenario, path, data, salts)
        if round_number is None:
            audit_all_rounds(run, result, observer, site_audit, thread_count or count_cores(), progress)
        else:
            audit_round(run, result, round_number, site_audit, follows_to_end=expected_head is not None)
        if expected_head not in (None, result.head):
            detail = f"the last record's digest is {result.head}, not the expected one"
            raise AuditFinding(EVIDENCE_FILE, "head", detail)
    except AuditFinding as finding:
        result.finding, result.complete = finding, False
    except OSError as error:
        raise InputError(f"{error.filename or path} can't be read: {error.strerror or error}") from error
    except ChainError as error:
        raise InputError(f"the chain can't be read: {error}") from error
    if expected_head is None:
        result.not_checked.insert(0, "That this is the run you expect: pass its head with --expect-head.")
    return result


def _open_run(path: str | Path, rpc: Endpoint | None) -> StoredRun:
    """An embedded chain is replayed later, while the first rounds are verified."""
    try:
        return StoredRun(path, rpc, replay=False)
    except AuditFinding:
        # If a file and the genesis config disagree, only the chain tells which of them has changed.
        return StoredRun(path, rpc)
