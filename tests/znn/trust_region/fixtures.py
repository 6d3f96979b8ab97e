"""Runs under `trust-region`, each of which must satisfy the error bound."""

from fault_injection.trust_region_bound import BoundChecker, evaluate_paper_system

from tests.support.runs import run_unsigned


def assert_error_bound(solutions, system=evaluate_paper_system, period=0.035, **options):
    checker = BoundChecker(system, period, **options)
    assert len(solutions) > 0
    for X in solutions:
        assert checker.find_violation(X) is None
    return checker


def run_in_region(system=evaluate_paper_system, is_preconditioned=False, **overrides):
    result = run_unsigned(aggregation__screen="trust-region", **overrides)
    assert_error_bound(result.solution, system, is_preconditioned=is_preconditioned)
    return result
