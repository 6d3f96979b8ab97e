"""A node's connections to the chain at its start. A restarted node also starts without them."""

import logging
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from dcm.consensus.quorum import Committee
from dcm.errors import InputError
from dcm.live.committee_monitor import (
    CHAIN_POLL_INTERVAL,
    REPLACEMENTS_FILE,
    CommitteeMonitor,
    LedgerState,
    read_chain_state,
    read_file_state,
    write_file_state,
)
from dcm.live.node_storage import convert_state_errors
from dcm.runs.chain_endpoints import (
    Chain,
    connect_chain,
    connect_chain_lazily,
    convert_chain_errors,
    load_funding_key,
    probe_chain,
)
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.ledger import ChainError, LedgerClient, LedgerConnection
from dcm.storage.run_directory import AuditFinding

PROBE_TIMEOUT = 5.0
"""Seconds for which a restarted node tries to reach the chain."""

_logger = logging.getLogger("dcm")


def is_chain_reachable(rpc: str) -> bool:
    try:
        probe_chain(rpc, PROBE_TIMEOUT)
    except ChainError as error:
        _logger.warning("the chain is unreachable, and will be retried: %s", error)
        return False
    return True


def attach_ledger(
    genesis_config: GenesisConfig,
    config_path: Path,
    rpc: str,
    keystore: str | Path | None,
    account_index: int | None,
    *,
    is_reachable: bool,
) -> LedgerConnection:
    """Verify the deployment, unless the chain is unreachable. Without `account_index` it is read-only."""
    if not is_reachable:
        chain = (
            connect_chain(rpc)
            if account_index is None
            else connect_chain_lazily(rpc, keystore, account_index)
        )
        return LedgerConnection(chain, _create_client(genesis_config, chain))
    funding_key = None if account_index is None else load_funding_key(rpc, keystore, account_index)
    try:
        with convert_chain_errors():
            return LedgerConnection.attach(genesis_config, connect_chain(rpc, funding_key))
    except AuditFinding as finding:
        raise InputError(f"{config_path} does not match this chain: {finding.detail}") from None


def create_chain_monitor(
    genesis_config: GenesisConfig,
    founding_committee: Committee,
    rpc: str,
    state_directory: Path,
    resources: ExitStack,
    *,
    is_reachable: bool,
) -> CommitteeMonitor:
    """The monitor stores each new committee in `state_directory`, for a restart without the chain."""
    chain = resources.enter_context(closing(connect_chain(rpc)))  # a connection serves one thread
    path = state_directory / REPLACEMENTS_FILE
    read_state = partial(_read_and_store_state, _create_client(genesis_config, chain), path)
    monitor = CommitteeMonitor(founding_committee, read_state, CHAIN_POLL_INTERVAL)
    if is_reachable:
        monitor.update_state()
    else:
        with convert_state_errors(path):
            monitor.state = read_file_state(path, founding_committee)
    return monitor


def _read_and_store_state(client: LedgerClient, path: Path, committee: Committee) -> LedgerState:
    state = read_chain_state(client, committee)
    if state.committee is not committee:
        write_file_state(path, state.committee)
    return state


def _create_client(config: GenesisConfig, chain: Chain) -> LedgerClient:
    return LedgerClient(chain, config.domain.contract, config.deployment_block, config.format)
