import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rounding_campaign import count_false_verdicts
from scipy.linalg import solve_sylvester

import dcm
from dcm.errors import InputError
from tests.znn.equation.fixtures import load_samples, run_equation, run_example


def test_the_example_matches_numpy():
    result = run_example("complex")
    t = result.t + 0.01
    z = np.exp(1j * t)
    P = np.array([[3 + z**2, 1j * np.cos(t)], [z.conj(), 4 - 1j * np.sin(t)]]).transpose(2, 0, 1)
    Q = np.array([[z**2], [1 / (2 + z)]]).transpose(2, 0, 1)
    assert result.solution.dtype == np.complex128
    assert_allclose(result.solution[3:], np.linalg.solve(P, Q)[3:], rtol=0, atol=1e-10)
    assert_allclose(result.error, np.linalg.matrix_norm(P @ result.solution - Q), atol=1e-14)


@pytest.mark.parametrize("source", ["expressions", "functions", "arrays"])
@pytest.mark.parametrize(
    ("form", "shapes", "solve"),
    [
        ("linear", {"P": (4, 2), "Q": (4, 3)}, lambda P, Q: np.linalg.lstsq(P, Q)[0]),
        ("linear", {"P": (2, 3), "Q": (2, 1)}, lambda P, Q: np.linalg.lstsq(P, Q)[0]),
        ("inverse", {"P": (2, 2)}, np.linalg.inv),
        ("inverse", {"P": (3, 2)}, np.linalg.pinv),
        ("sylvester", {"A": (2, 2), "B": (3, 3), "C": (2, 3)}, solve_sylvester),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is an array without")
def test_every_form_matches_a_direct_solve(form, shapes, solve, source):
    rng, equation, functions = np.random.default_rng(3), {"form": form}, []
    for name, shape in shapes.items():
        mean, amplitude = rng.normal(size=(2, *shape, 2)) @ [1, 1j]
        mean += 5 * np.eye(*shape)
        functions.append(lambda t, mean=mean, amplitude=amplitude: mean + amplitude * np.exp(1j * t))
        equation[name] = {
            "expressions": np.vectorize("{} + {}*exp(j*t)".format)(mean, amplitude).tolist(),
            "functions": functions[-1],
            "arrays": np.array([functions[-1](0.01 * k) for k in range(9)]),
        }[source]
    expected = solve(*(function(0.08) for function in functions))
    assert_allclose(run_equation(equation, rounds=8).solution[-1], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("P", [[[2, 0], [0, 4]], lambda t: np.diag([2, 4])])
def test_a_complex_initial_or_truth_makes_a_real_equation_complex(P):
    equation = {"P": P, "Q": [2, 4], "initial": np.array([1j, 3]), "truth": [1, 1 + 2j]}
    result = run_equation(equation, rounds=1, groups=[{"model": "znn3", "gain": 0.5, "workers": 1}])
    assert_array_equal(result.solution[0], [[0.5 + 0.5j], [2]])
    assert result.solution_error[0] == pytest.approx(np.linalg.norm([-0.5 + 0.5j, 1 - 2j]))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ({"P": [[1, 0], [0, "(1 + j)*(t - 0.1234)"]], "Q": [1, 1]}, "P is singular at t = 0.1234"),
        ({"P": 1, "Q": [[1, "1/(exp(j*t) - exp(0.1234j))"]]}, "Q row 1, column 2 has a pole at t = 0.1234"),
        ({"P": 1, "Q": [[1, "j*sqrt(0.105 - t)"]]}, "Q row 1, column 2 is not finite"),
    ],
)
def test_faults_name_the_complex_entry(equation, message):
    with pytest.raises(InputError, match=message):
        run_equation(equation)


def test_every_output_has_both_parts(tmp_path, dcm_command):
    directory, proof_path = tmp_path / "run", tmp_path / "proof"
    equation = {"P": [[2j, 0], [0, 1]], "Q": [4 + 2j, "3 + 4j"]}
    result = run_equation(equation, out=directory, rounds=2)
    assert dcm.audit(directory).sound
    expected = {"X_1_1_re": 1, "X_1_1_im": -2, "X_2_1_re": 3, "X_2_1_im": 4}
    for file_name in "rounds.csv", "nodes.csv":
        *_, row = csv.DictReader((directory / file_name).read_text().splitlines())
        assert {column: float(row[column]) for column in expected} == expected
    shown = " ".join(dcm_command("show", str(directory), "--round", "1")[1].split())
    assert "solution_re [[1], [3]] solution_im [[-2], [4]]" in shown
    dcm.export_proof(directory, 1, proof_path)
    genesis = result.summary["genesis"]
    assert_array_equal(dcm.verify_proof(proof_path, genesis=genesis).solution, [[1 - 2j], [3 + 4j]])
    proven = json.loads(dcm_command("proof", "verify", str(proof_path), "--genesis", genesis, "--json")[1])
    assert (proven["solution_re"], proven["solution_im"]) == ([[1], [3]], [[-2], [4]])


@pytest.mark.parametrize("seed", [1, 3])
def test_nodes_that_round_differently_agree_under_measurement_noise(seed):
    assert not count_false_verdicts(seed, is_complex=True, is_noisy=True)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        *(
            (columns, "1.5,-2")
            for columns in (
                "Q_1_1_re,Q_1_1_im",
                "Q_1,Q_1_imag",
                "Re Q_1_1,Im Q_1_1",
                "real(Q_1),imag(Q_1)",
                "Q_1_1.real,Q_1_1.imag",
                "Q_re_1,Q_im_1",
                "Q_1 (real),Q_1 (imaginary)",
            )
        ),
        *(("Q_1", cell) for cell in ("(1.5-2j)", "1.5 - 2i", "15e-1-0.2E+1j", " (1.5+-2j)", '"1,5-2i"')),
    ],
)
def test_samples_files_have_parts_or_complex_cells(columns, cells):
    equation = load_samples(f"t,P_1,{columns},note\n0,1,{cells},a\n1,1,{cells},b\n")
    assert equation.get_sample(1).Q.tolist() == [[1.5], [-2]]
    assert load_samples(equation.samples_projection.content).get_sample(1).Q.tolist() == [[1.5], [-2]]


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("Q_1_re", "1", "no column Q_1_1_im"),
        ("Q_1_im", "1", "no column Q_1_1_re"),
        ("Q_1,Q_1_i", "1,2", "append _im"),
        ("Q_1,Q_1_im [V]", "1,2", "append _im"),
        ("Q_1,Im Q", "1,2", "append _im"),
        ("Q_1,Qi_1", "1,2", "append _im"),
        ("Q_1,Q_1_re", "1,2", "name the same entry"),
        ("Q_1,Q_1_im", "1+2j,2", "not a number"),
    ],
)
def test_an_imaginary_part_is_never_ignored(columns, cells, message):
    with pytest.raises(InputError, match=message):
        load_samples(f"t,P_1,{columns}\n0,1,{cells}\n1,1,{cells}\n")
