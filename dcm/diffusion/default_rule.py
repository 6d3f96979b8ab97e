"""Selects `estimator.adapt` for a simulated system with a censoring limit."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from dcm.diffusion.estimator import EstimatorSettings, list_compatible_combine_rules
from dcm.registry import adapt_rule
from dcm.regression.terms import MAX_TERM_COUNT

CANDIDATE_RULES = ("tobit-newton", "cr-dflaf", "lms")
"""In order of preference. The last one ignores censoring."""


def select_adapt_rule(estimator: Mapping[str, Any]) -> str:
    """Return the first candidate that supports the combine rule, parameters and size of `estimator`.

    The table is not validated yet. If no candidate fits, validation reports the conflict with the first.
    """
    parameters = {name: adapt_rule[name].parameter_schema.model_fields.keys() for name in CANDIDATE_RULES}
    given_parameters = estimator.keys() & set().union(*parameters.values())
    combine = estimator.get("combine", EstimatorSettings.model_fields["combine"].default)
    for name in CANDIDATE_RULES:
        is_compatible = given_parameters <= parameters[name] and combine in list_compatible_combine_rules(
            name
        )
        if is_compatible and (name != "tobit-newton" or _count_weights(estimator) <= MAX_TERM_COUNT):
            return name
    return CANDIDATE_RULES[0]


def _count_weights(estimator: Mapping[str, Any]) -> int:
    """Return 0 for an invalid table, whose error the scenario's validation reports."""
    try:
        settings = EstimatorSettings.model_validate({**estimator, "adapt": "tobit-newton"})
    except ValidationError:
        return 0
    return settings.expansion.count_terms(1)
