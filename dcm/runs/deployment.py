"""Creates a run's genesis config: deploys the contract, and admits the founders."""

import os
from collections.abc import Sequence
from copy import replace

from dcm.consensus.roster import Registration
from dcm.messages.envelope import SigningDomain
from dcm.messages.keys import PrivateKey, PublicKey
from dcm.runs.chain_endpoints import Chain
from dcm.runs.genesis_config import GenesisConfig, StoredStake, hash_files
from dcm.runs.genesis_terms import compute_genesis
from dcm.runs.ledger import LedgerConnection
from dcm.runs.stake import check_chain_supports_stake
from dcm.scenarios.rule_digests import compute_rule_digests
from dcm.storage.run_directory import CURRENT_FORMAT, SCENARIO_FILE
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario


def get_scenario_files(scenario: Scenario) -> dict[str, bytes]:
    """scenario.toml with every default filled in, and the columns of the data files that the run reads."""
    data_files = {name: file.content for name, file in scenario.get_published_files().items()}
    return {SCENARIO_FILE: scenario.to_toml(), **data_files}


def deploy_ledger(
    scenario: Scenario,
    workload: Workload,
    aggregator_addresses: Sequence[bytes],
    founder_keys: Sequence[PrivateKey | PublicKey],
    chain: Chain | None,
    source_key: PublicKey | None = None,
) -> tuple[GenesisConfig, LedgerConnection | None]:
    """Deploy a new run. A founder given by its public key is registered without a proof of possession."""
    check_chain_supports_stake(scenario)
    config = GenesisConfig(
        format=CURRENT_FORMAT,
        domain=SigningDomain(run_id=os.urandom(32), chain_id=0, contract=os.urandom(20)),
        file_digests=hash_files(get_scenario_files(scenario)),
        rule_digests=compute_rule_digests(scenario),
        signature=scenario.signature,
        ledger=scenario.ledger_kind,
        aggregators=tuple(aggregator_addresses),
        founders=(),
        genesis=bytes(32),
        deployment_block=0,
        stake=StoredStake.from_scenario(scenario),
        source=source_key.data if source_key else b"",
    )
    ledger, account = None, bytes(20)
    if chain:
        ledger, account = LedgerConnection.deploy(config, chain, len(founder_keys)), chain.account
        domain = SigningDomain(config.domain.run_id, chain.chain_id, ledger.client.address)
        config = replace(config, domain=domain, deployment_block=ledger.client.block)

    registrations = tuple(
        Registration.create(config.domain, key, group, account)
        if isinstance(key, PrivateKey)
        else Registration(group, key.data, account, b"")
        for key, (_, group) in zip(founder_keys, workload.founders, strict=True)
    )
    config = replace(config, founders=registrations)
    if ledger:
        ledger.admit_founders(config, workload)
    return replace(config, genesis=compute_genesis(config, workload)), ledger
