"""The `[[replacements]]` of a scenario, for a driver that holds all keys."""

from collections.abc import Sequence

from dcm.consensus.round import Round
from dcm.errors import InputError
from dcm.workload.scenario import Scenario


def check_replacement_rounds(scenario: Scenario, round_count: int) -> None:
    """Raise InputError unless each replacement can take effect before the final round."""
    next_round = 0
    for number, replacement in sorted(enumerate(scenario.replacements, 1), key=lambda entry: entry[1].round):
        next_round = max(next_round, replacement.round) + 1
        if next_round >= round_count:
            raise InputError(
                f"{scenario.origin}: replacements.{number}.round: the successor of {replacement.node} would "
                f"start in round {next_round}, and the last round is {round_count - 1} "
                "(a round replaces at most one aggregator)"
            )


def get_due_replacements(scenario: Scenario, current_round: Round) -> Sequence[str]:
    """Return the aggregators of `current_round` whose replacement the honest ones approve."""
    return [
        replacement.node
        for replacement in scenario.replacements
        if replacement.round <= current_round.number and replacement.node in current_round.committee.groups
    ]
