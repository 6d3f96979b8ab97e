"""The contract's deployment parameters and genesis, as a genesis config determines them."""

from typing import NamedTuple

from chain.builds import CURRENT_FORMAT, get_build
from chain.types import Admission, DeploymentParameters, StakeTerms
from dcm.messages.keys import keccak
from dcm.runs.genesis_config import GenesisConfig
from dcm.workload.protocols import Workload


def get_deployment_parameters(config: GenesisConfig) -> DeploymentParameters:
    return DeploymentParameters(
        config.domain.run_id, config.compute_scenario_digest(), config.aggregators, config.signature.encode()
    )


class GenesisTerms(NamedTuple):
    """What the genesis of a contract covers."""

    parameters: DeploymentParameters
    founders: tuple[Admission, ...]
    stake: StakeTerms | None

    def compute_genesis(self, format: int = CURRENT_FORMAT) -> bytes:
        return get_build(format).compute_genesis(*self)


def get_genesis_terms(config: GenesisConfig, workload: Workload) -> GenesisTerms:
    founders = tuple(get_founder_admissions(config, workload))
    return GenesisTerms(get_deployment_parameters(config), founders, config.stake_terms)


def compute_genesis(config: GenesisConfig, workload: Workload) -> bytes:
    """The digest that round 0 must build on: by the contract's formula, if the run has a contract."""
    if config.ledger == "none":
        return config.compute_offchain_genesis()
    return get_genesis_terms(config, workload).compute_genesis(config.format)


def get_founder_admissions(config: GenesisConfig, workload: Workload) -> list[Admission]:
    return [
        Admission(name, founder.group, keccak(founder.public_key))
        for (name, _), founder in zip(workload.founders, config.founders, strict=True)
    ]
