"""Deploy a scenario and run it on the simulated network."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, override

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.round import RoundResult
from dcm.errors import InputError
from dcm.parallel import ThreadPool, count_cores
from dcm.runs.chain_endpoints import Web3Object
from dcm.runs.local_deployment import LocalDeployment
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result
from dcm.scenarios.loading import ScenarioSource
from dcm.simulation.simulated_consortium import AggregatorFactory, SimulatedConsortium
from dcm.simulation.simulated_source import SourceInput, open_source_input
from dcm.workload.private_data import SiteSources


class Deployment(LocalDeployment):
    """A consortium with new keys, a deployed contract and admitted founders. It can be run once.

    The private keys exist only in this object.
    """

    lagging_aggregators: Sequence[str] = ()
    """After a run, the honest aggregators that never received its final record."""
    _has_run = False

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
        input: Any = None,
    ) -> None:
        self._input = input
        self._source_input: SourceInput | None = None
        super().__init__(
            scenario, out, keystore, round_limit=round_limit, web3=web3, data=data, min_rows=min_rows
        )

    @override
    def _open_input(self, resources: ExitStack) -> None:
        self._source_input = open_source_input(self.scenario, self.workload, self._input, resources)

    def run(
        self,
        progress: ProgressCallback | None = None,
        threads: int | None = None,
        watch: Callable[[RoundResult], None] | None = None,
        *,
        isolated: bool = False,
        aggregator_factory: AggregatorFactory | None = None,
    ) -> Result:
        """Run the scenario. Raises Stopped if it cannot complete; the certified rounds remain valid.

        `watch` is called with each certified round. With `isolated`, nodes share no state or cache, so each
        verifies every message itself. `aggregator_factory` replaces the default aggregator nodes.
        """
        if self._has_run:
            raise InputError("a deployment can be run only once: deploy the scenario again")
        self._has_run = True
        recorder, thread_count = self.recorder, threads or count_cores()

        def record_round(certified_round: CertifiedRound) -> None:
            recorder.record_round(certified_round)
            if watch:
                watch(certified_round.result)
            if progress:
                progress(certified_round.result.next_round.number, self.workload.round_count)

        if recorder.statistics.is_final:
            return recorder.finish(thread_count)
        with closing(ThreadPool(1 if self.scenario.signature == "none" else thread_count)) as thread_pool:
            consortium = SimulatedConsortium(
                self, thread_pool, record_round, isolated, aggregator_factory, self._source_input
            )
            stop_reason = consortium.run()
            self.lagging_aggregators = sorted(consortium.lagging_aggregators)
        return recorder.finish(thread_count, stop_reason)


def deploy(
    scenario: ScenarioSource,
    out: str | Path | None = None,
    *,
    keystore: str | Path | None = None,
    web3: Web3Object | None = None,
    data: SiteSources | None = None,
    min_rows: int | None = None,
    input: Any = None,
) -> Deployment:
    """Generate keys, start the chain, deploy the contract and admit the founders. Use it in a `with`."""
    return Deployment(scenario, out, keystore, web3=web3, data=data, min_rows=min_rows, input=input)


def run(
    scenario: ScenarioSource,
    out: str | Path | None = None,
    *,
    progress: ProgressCallback | None = None,
    threads: int | None = None,
    keystore: str | Path | None = None,
    web3: Web3Object | None = None,
    isolated: bool = False,
    data: SiteSources | None = None,
    min_rows: int | None = None,
    input: Any = None,
) -> Result:
    """Run a scenario. If `out` is given, write the run directory there; it must not exist yet.

    `keystore` is the key file of the account that pays for gas, if the scenario's ledger is a URL.
    With `web3`, the contract is deployed on that object's chain instead of the scenario's ledger.
    With `isolated`, the simulated nodes share no state or cache: the run is slower, with the same results.
    `data` has the file or DataFrame of each site of a federated scenario; their salts go to `out`.salts.
    `min_rows` is the fewest censored, and uncensored, rows that a site contributes.
    `input` holds the samples of a `[stream]`: a path, a binary file or rows.
    """
    with deploy(
        scenario, out, keystore=keystore, web3=web3, data=data, min_rows=min_rows, input=input
    ) as deployment:
        return deployment.run(progress, threads, isolated=isolated)
