import numpy as np
import pytest
from numpy.testing import assert_allclose

from dcm.errors import InputError
from dcm.znn.equation import EquationSettings, build_equation
from dcm.znn.equation.parser import compile_matrices

pytestmark = pytest.mark.filterwarnings("error")

BRANCHED_NAMES = ["sqrt", "log", "angle", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
OTHER_NAMES = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log2", "log10", "abs", "sign"]
TIMES = np.linspace(0.1, 6.2, 23)


def evaluate_expression(expression, times=TIMES, **terms):
    evaluator = compile_matrices((("P", ((expression,),)),), tuple(terms.items()), "complex")
    return [array.view(complex).ravel() for array in evaluator.evaluate_matrices(times, ["P"])["P"]]


def assert_matches_numpy(expression, oracle, radius):
    def compute_expected(t):
        return oracle(radius * (1 + t / 7) * np.exp(1j * t))

    values, derivatives = evaluate_expression(expression, z=f"{radius}*(1 + t/7)*exp(j*t)")
    assert_allclose(values, compute_expected(TIMES), rtol=1e-12, atol=1e-15)
    expected = (compute_expected(TIMES + 1e-6) - compute_expected(TIMES - 1e-6)) / 2e-6
    assert_allclose(derivatives, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("radius", [0.01, 0.8, 30])
@pytest.mark.parametrize("name", [*BRANCHED_NAMES, *OTHER_NAMES, "conj", "real", "imag"])
def test_functions_match_numpy_in_all_quadrants(name, radius):
    assert_matches_numpy(f"{name}(z)", getattr(np, name), radius)


@pytest.mark.parametrize(
    "expression",
    ["z**5", "z**-3", "z**0", "z**1.5", "z**z", "2**z", "(-2)**z", "(1-2j)/z", "z/3", "-z*(z+1e-1j)-2"],
)
def test_operators_match_python(expression):
    assert_matches_numpy(expression, lambda z: eval(expression) + 0 * z, 0.8)


@pytest.mark.parametrize("name", BRANCHED_NAMES)
@pytest.mark.parametrize("point", [2 + 0j, -2 + 0j, complex(0, 2), complex(0, -2)])
def test_values_on_branch_cuts_match_numpy(name, point):
    values, _ = evaluate_expression(f"{name}({point})", np.zeros(1))
    assert_allclose(values, getattr(np, name)(point), atol=1e-15)


@pytest.mark.parametrize(
    ("expression", "value", "derivative"),
    [
        ("(j*t)^2", 0, 0),
        ("abs((3 + 4j)*t)", 0, 5),
        ("1e150/(1e155*j + t)", -1e-5j, 0),
        ("tanh(1000 + j*t)", 1, 0),
    ],
)
def test_zeros_and_large_operands_have_finite_derivatives(expression, value, derivative):
    assert_allclose(evaluate_expression(expression, np.zeros(1)), [[value], [derivative]], atol=1e-20)


def test_defined_names_take_precedence():
    settings = EquationSettings(P=1, Q="j*real", define={"j": 2, "real": 3})
    equation = build_equation(settings, 1.0, {})
    assert (equation.is_complex, equation.get_sample(0).Q.tolist()) == (False, [[6]])
    assert evaluate_expression("j + 2j", np.zeros(1), j=5)[0] == 5 + 2j


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("max(j*t, 1)", "need real arguments"),
        ("2i", "the imaginary unit is j"),
        ("exp(i*t)", "the imaginary unit is j"),
        ("1e999j", "too large"),
        ("1/0j", "undefined"),
        ("conj(1, 2)", "one argument"),
        (complex(1, np.nan), "not finite"),
    ],
)
def test_invalid_entry_error_names_the_cause(entry, message):
    with pytest.raises(ValueError, match=message):
        EquationSettings(P=1, Q=entry)


@pytest.mark.parametrize("expression", ["j*t", "2j"])
def test_other_forms_reject_complex_numbers(expression):
    with pytest.raises(InputError, match="only in the forms linear, inverse and sylvester"):
        compile_matrices((("target", ((expression,),)),), ())
