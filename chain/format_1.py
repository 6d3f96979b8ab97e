"""Everything that only stored format 1 needs. Its build, artifacts/1/Ledger.json, is never recompiled."""

from typing import NoReturn, override

from chain.contract_build import ContractBuild
from chain.types import ChainError, DeploymentParameters


class Format1Build(ContractBuild):
    """Inherits the genesis formula and the event layouts for as long as the current contract shares them."""

    has_accountability = False

    def __init__(self) -> None:
        super().__init__(format=1)

    @override
    def encode_deployment(self, parameters: DeploymentParameters, founder_count: int) -> NoReturn:
        raise ChainError("the Ledger build of format 1 cannot be deployed")
