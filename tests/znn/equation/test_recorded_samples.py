import pytest
from numpy.testing import assert_allclose

from dcm.errors import InputError
from dcm.znn.equation import samples_csv
from tests.znn.equation.fixtures import compute_P, compute_Q, load_samples

pytestmark = pytest.mark.filterwarnings("error")


def test_derivatives_are_backward_differences():
    equation = load_samples(samples_csv(compute_P, compute_Q, 0.1, 300))
    P = [compute_P(0.1 * k) for k in range(301)]
    assert not equation.get_sample(0).dP.any()
    assert_allclose(equation.get_sample(1).dP, (P[1] - P[0]) / 0.1)
    for k in 2, 256, 257:
        assert_allclose(equation.get_sample(k).dP, (3 * P[k] - 4 * P[k - 1] + P[k - 2]) / 0.2, atol=1e-12)
        assert equation.get_sample(k).dQ[1, 0] == pytest.approx(2 * 0.1 * k)


def test_column_order_and_case_are_ignored_and_truth_uses_file_times():
    content = "Log\nq_2;note;p_2_1;T;Q_1;P_1_1\n4;a;2;10,5;2;1\n8;b;2;11;4;1\n"
    equation = load_samples(content, truth="4*t - 40")
    solution = equation.compute_exact_solution(1)
    assert (equation.shape, equation.period, solution.item()) == ((1, 1), 0.5, 4)
    assert equation.compute_error(1, solution) == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(
    ("form", "content", "expected_solution"),
    [
        ("sylvester", "t,A_1_1,B_1_1,C_1_1\n0,1,3,2\n1,1,3,8\n", 2),
        ("inverse", "t,P_1_1\n0,2\n1,4\n", 0.25),
    ],
)
def test_form_selects_matrix_columns(form, content, expected_solution):
    assert load_samples(content, form=form).compute_exact_solution(1).item() == expected_solution


def test_fault_names_the_line_or_the_end_of_file():
    equation = load_samples("t,P_1_1,Q_1_1\n5,1,1\n\n6,0,1\n7,1,1\n")
    assert equation.find_fault(1).startswith("at t = 6 (log.csv, line 4), P is singular")
    assert equation.find_fault(2) is None
    assert equation.find_fault(3) == "log.csv ends before t = 8"


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("when,P_1_1,Q_1_1", "1,1", "no column t"),
        ("t,P_1_1,R_1_1", "1,1", "no column Q_1_1"),
        ("t,P_1_1,P_2_2,Q_1_1", "1,1,1", "no column P_1_2"),
        ("t,P_1_1,P_999999_999999", "1,1", "no column P_1_2"),
        ("t,P_0_0,Q_0_0", "1,1", "counting from 1"),
        ("t,P_1_1,Q_1,q_1_1", "1,1,1", "name the same entry"),
        ("t,P_1_1,Q_1_1,Q_2_1", "1,1,1", "P is 1×1 and Q is 2×1"),
        ("t,P_1_1,Q_1_1", ",1", "line 2, column P_1_1.*missing"),
        ("t,P_1_1,Q_1_1", "1,high", "line 2, column Q_1_1: 'high'"),
    ],
)
def test_invalid_column_error_names_the_cause(header, row, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        load_samples(f"{header}\n0,{row}\n1,{row}\n")
