"""The `[stake]` table of a scenario: what a joining worker pays."""

from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from dcm.errors import InputError
from dcm.settings import SettingsModel

MAX_WEI = 10**33
"""Below the 2¹¹² of the contract's field."""
MIN_EXIT_DELAY = 60
"""An aggregator relies on a deposit for half the delay after it queried it, and must query again in time."""
MAX_EXIT_DELAY = 365 * 86_400


def _convert_to_wei(value: Any) -> Any:
    """Accept a float such as 1e18 by its decimal digits: above 1e22, int(value) is another number."""
    if not isinstance(value, float):
        return value
    if not value.is_integer():
        raise InputError(f"expected a whole number of wei (1 ether is 1e18), not {value}")
    return int(Decimal(str(value)))


Wei = Annotated[int, Field(ge=0, le=MAX_WEI), BeforeValidator(_convert_to_wei)]


class StakeSettings(SettingsModel):
    deposit: Wei = 0
    """0 means that the run has no stake."""
    fee: Wei = 0
    """The part of the deposit that is not refunded if the worker was admitted."""
    exit_delay: Annotated[int, Field(ge=MIN_EXIT_DELAY, le=MAX_EXIT_DELAY)] = 86_400
    """The seconds from an exit request until the deposit can be withdrawn."""

    @model_validator(mode="after")
    def _check_fee(self) -> Self:
        if self.fee > self.deposit:
            raise InputError(f"fee = {self.fee} exceeds deposit = {self.deposit}, from which it is deducted")
        return self
