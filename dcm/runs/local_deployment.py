"""A consortium whose keys are all generated in this process, for the simulator and for `dcm up`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dcm.consensus.roster import Registration
from dcm.errors import InputError
from dcm.messages.keys import PrivateKey, create_schemes, keccak
from dcm.parallel import limit_blas_threads
from dcm.runs.chain_endpoints import (
    Chain,
    Web3Object,
    connect_chain,
    connect_funded_chain,
    import_embedded_chain,
    load_funding_key,
    select_endpoint,
)
from dcm.runs.deployment import deploy_ledger, get_scenario_files
from dcm.runs.recorder import Recorder
from dcm.runs.replacement_schedule import check_replacement_rounds
from dcm.runs.resource_check import check_resources
from dcm.runs.stake import recover_deposits
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import ScenarioSource, load
from dcm.scenarios.site_files import load_all_sites, save_salts
from dcm.storage.atomic_files import stage_directory
from dcm.storage.run_directory import CURRENT_FORMAT, LEDGER_DIRECTORY
from dcm.workload.private_data import SiteSources
from dcm.workload.protocols import get_stream_input
from dcm.workload.scenario import Scenario

if TYPE_CHECKING:
    from web3.contract import Contract


def _load_for_chain(source: ScenarioSource, web3: Web3Object | None) -> Scenario:
    """`web3` takes the place of the scenario's ledger."""
    if select_endpoint(None, web3) is not None:
        return load(source, {"ledger": "web3"})
    if (scenario := load(source)).ledger == "web3":
        raise InputError(
            f'{scenario.origin}: ledger = "web3" needs the argument web3 of dcm.run or dcm.deploy; '
            "otherwise set ledger to a URL"
        )
    return scenario


class LocalDeployment:
    """New keys, a deployed contract with the founders admitted, and a recorder that writes to `out`.

    The private keys exist only in this object. A caller that will stop the run early passes `round_limit`,
    so that the check of disk space and memory counts only those rounds.
    """

    def __init__(
        self,
        scenario: ScenarioSource,
        out: str | Path | None = None,
        keystore: str | Path | None = None,
        *,
        round_limit: int | None = None,
        web3: Web3Object | None = None,
        data: SiteSources | None = None,
        min_rows: int | None = None,
    ) -> None:
        self.scenario = scenario = _load_for_chain(scenario, web3)
        if out is not None and scenario.stored_format != CURRENT_FORMAT:
            raise InputError(
                f"{scenario.origin}: format {scenario.stored_format} can be read, but not written"
            )
        with ExitStack() as resources, ExitStack() as staging:
            staging_directory = None if out is None else staging.enter_context(stage_directory(Path(out)))
            resources.enter_context(limit_blas_threads())
            self.sites = load_all_sites(scenario, data, min_rows)
            """The private file and salt of each site. With `out`, the salts are saved beside it."""
            self.workload = workload = create_workload(scenario, self.sites)
            self._open_input(resources)
            check_resources(scenario.origin, workload, staging_directory, round_limit)
            check_replacement_rounds(scenario, workload.round_count)
            workload.create_computation()  # reject an invalid problem before any gas is spent
            self._worker_scheme, aggregator_scheme = create_schemes(scenario.signature)
            aggregator_keys = [aggregator_scheme.generate_key() for _ in workload.capacity]
            founder_keys = [self._worker_scheme.generate_key() for _ in workload.founders]
            self.private_keys = {key.public.data: key for key in (*aggregator_keys, *founder_keys)}
            """Every node's private key, by its public key."""
            self.source_key = aggregator_scheme.generate_key() if get_stream_input(workload) else None
            if self.source_key:
                self.private_keys[self.source_key.public.data] = self.source_key

            self.funding_key: bytes | None = None
            """The private key of the account that pays for gas on a JSON-RPC chain."""
            chain: Chain | None = None
            if scenario.ledger_kind == "embedded":
                chain = import_embedded_chain().create(
                    staging_directory and staging_directory / LEDGER_DIRECTORY
                )
            elif web3 is not None:
                chain = connect_funded_chain(web3, keystore)
            elif scenario.ledger_kind == "rpc":
                self.funding_key = load_funding_key(scenario.ledger, keystore)
                chain = connect_chain(scenario.ledger, self.funding_key)
            if chain:
                resources.callback(chain.close)

            addresses = [key.public.data for key in aggregator_keys]
            self.genesis_config, self.ledger = deploy_ledger(
                scenario,
                workload,
                addresses,
                founder_keys,
                chain,
                self.source_key.public if self.source_key else None,
            )
            first_round = self.genesis_config.create_first_round(workload)
            self.recorder = Recorder(
                scenario, workload, self.genesis_config, first_round, self.ledger, aggregator_keys[0]
            )
            resources.callback(self.recorder.close)
            self._joined_key_digests: list[bytes] = []
            resources.callback(self._recover_deposits)
            if staging_directory and out is not None:
                save_salts(out, self.sites)
                self.recorder.create_files(staging_directory, Path(out), get_scenario_files(scenario))
            staging.close()
            self._resources = resources.pop_all()

    def _open_input(self, resources: ExitStack) -> None:
        """A subclass opens its samples here: after the workload exists, and before anything is deployed."""

    @property
    def contract(self) -> Contract:
        """The run's Ledger as a web3.py contract: on the caller's `web3`, or else read-only."""
        if self.ledger is None:
            raise InputError('a scenario with ledger = "none" has no chain')
        return self.ledger.get_web3_contract()

    @property
    def summary(self) -> dict[str, Any]:
        """The summary fields that are known before round 0."""
        return dict(self.recorder.summary)

    def generate_joining_key(self) -> PrivateKey:
        """Generate a worker's key. `close` recovers any deposit that the funding account pays for it."""
        key = self._worker_scheme.generate_key()
        self.private_keys[key.public.data] = key
        self._joined_key_digests.append(keccak(key.public.data))
        return key

    def register_new_workers(self, groups: Sequence[int]) -> Sequence[Registration]:
        """Generate a key for each entry of `groups`, and register it on the ledger."""
        account = self.ledger.chain.account if self.ledger else bytes(20)
        domain = self.genesis_config.domain
        registrations = [
            Registration.create(domain, self.generate_joining_key(), group, account) for group in groups
        ]
        if self.ledger:
            self.ledger.register_workers(registrations, self.genesis_config.stake_terms)
        return registrations

    def _recover_deposits(self) -> None:
        if self.ledger and self.genesis_config.stake:
            self.ledger.wait_until_idle()
            recover_deposits(self.ledger.client, self._joined_key_digests)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
