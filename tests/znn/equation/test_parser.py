import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcm.errors import InputError
from dcm.znn.equation.operations import FUNCTIONS
from dcm.znn.equation.parser import compile_matrices

pytestmark = pytest.mark.filterwarnings("error")


def compile_row(*entries, **terms):
    return compile_matrices((("P", (entries,)),), tuple(terms.items()))


def evaluate_expression(t, expression, **terms):
    value, derivative = compile_row(expression, **terms).evaluate_matrices(np.array([t]), ["P"])["P"]
    return value.item(), derivative.item()


def assert_matches_oracle(t, expression, oracle):
    value, derivative = evaluate_expression(t, expression)
    assert value == pytest.approx(oracle(t), rel=1e-14)
    assert derivative == pytest.approx((oracle(t + 1e-6) - oracle(t - 1e-6)) / 2e-6, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_and_derivative_match_math_module(name):
    oracles = {"abs": abs, "min": min, "max": max, "ln": math.log, "sign": lambda x: math.copysign(1, x)}
    oracle = oracles.get(name) or getattr(math, name.replace("arc", "a"))
    if FUNCTIONS[name].ufunc.nin == 2:
        for t in 0.3, 0.9:
            assert_matches_oracle(t, f"{name}(t*t, 1-t)", lambda t: oracle(t * t, 1 - t))
    else:
        offset = 1 if name.endswith("cosh") else 0
        assert_matches_oracle(0.6, f"{name}(t*t+{offset})", lambda t: oracle(t * t + offset))


@pytest.mark.parametrize(
    ("expression", "oracle"),
    [
        ("1 + 2*t^2", lambda t: 1 + 2 * t**2),
        ("-t^2^2", lambda t: -(t**4)),
        ("(t-3)**3 + (t-3)^-2", lambda t: (t - 3) ** 3 + (t - 3) ** -2),
        ("t**t / (e - pi*t)", lambda t: t**t / (math.e - math.pi * t)),
        ("abs(t-3) + sqrt(0)", lambda t: 3 - t),
        (" +2 × π\n − t", lambda t: 2 * math.pi - t),
    ],
)
def test_operators_have_mathematical_precedence(expression, oracle):
    assert_matches_oracle(0.7, expression, oracle)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("t^2", (0, 0)), ("t^1", (0, 1)), ("t^0", (1, 0)), ("abs(-2*t)", (0, 2)), ("min(t, -t)", (0, -1))],
)
def test_powers_and_right_derivatives_at_zero(expression, expected):
    assert evaluate_expression(0.0, expression) == expected


@pytest.mark.parametrize("expression", ["sqrt(-t)", "log(-t)", "(-t)^0.5", "asin(2*t)"])
def test_complex_result_is_nan(expression):
    assert math.isnan(evaluate_expression(1.0, expression)[0])


def test_terms_allow_forward_references_and_are_evaluated_once():
    terms = {f"x{i}": f"x{i - 1} + x{i - 1}" for i in range(900, 0, -1)} | {"x0": "ω*t", "ω": 3}
    assert evaluate_expression(2.0, "x900", **terms) == (6 * 2.0**900, 3 * 2.0**900)
    assert compile_row("x900", **terms).node_count < 1000


def test_repeated_entries_and_constant_subexpressions_add_no_nodes():
    evaluator = compile_row(*["sin(t) + 2"] * 500, "sin( t )+2", "(2*2)/2")
    assert evaluator.node_count == compile_row("sin(t) + 4/2").node_count


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("9**9**9", "too large"),
        ("9" * 400, "too large"),
        ("1/0", "undefined"),
        ("__import__('os').system('true')", "not allowed"),
        ("exit()", "unknown function"),
        ("t.real", "not arithmetic"),
        ("1if t else 2", "not arithmetic"),
        ("True", "not arithmetic"),
        ("t // 2", "not arithmetic"),
        ("1 # + t", "'#' is not allowed"),
        ("t²", "'²' is not allowed"),
        ("sine(t)", "did you mean 'sin'"),
        ("T", "did you mean 't'"),
        ("np.sin(t)", "without a module prefix"),
        ("sin", "is a function"),
        ("log(t, 2)", "takes one argument"),
        ("2t", "every operator"),
        ("2(t+1)", r"write \* between"),
        ("1,5", "with a point"),
        ("2j", "complex"),
        ("sin(t", "parentheses are unbalanced"),
        (" ", "empty"),
        pytest.param("(" * 900 + "t" + ")" * 900, "nested", id="parentheses"),
        pytest.param("-" * 3900 + "t", "nested", id="signs"),
        pytest.param("t+" * 1900 + "t", "nested", id="sum"),
        pytest.param("t" * 10**6, "characters exceed the limit", id="long"),
    ],
)
def test_invalid_expression_error_names_the_entry_and_cause(expression, message):
    with pytest.raises(InputError, match=f"P row 1, column 2 .*{message}") as exc_info:
        compile_row(1, expression)
    assert len(str(exc_info.value)) < 400


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"a": "b", "b": "a + 1"}, "circular dependency .a uses b uses a"),
        ({"t": 1}, "is reserved"),
        ({"lambda": 1}, "is reserved"),
        ({"a b": 1}, "not a valid name"),
        ({"a": "omga*t", "omega": 2}, "define.a .*did you mean 'omega'"),
    ],
)
def test_invalid_term_error_names_the_cause(terms, message):
    with pytest.raises(InputError, match=message):
        compile_row(1, **terms)


TOKENS = [*"t019.e+-*/^(), _j", "**", "sin(", "max(", "pi", "1e308", "not ", "if ", "yield ", "await ", "..."]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text(max_size=8))
def test_arbitrary_text_gives_floats_or_input_error(text):
    with suppress(InputError):
        assert all(type(number) is float for number in evaluate_expression(0.5, text))
