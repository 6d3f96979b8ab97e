"""The table of forms. A form's module is imported only when a scenario names it."""

from pkgutil import resolve_name

from dcm.errors import InputError, describe_unknown_name
from dcm.znn.problems.problem import Problem

DEFAULT_FORM = "linear"
PROBLEM_CLASSES = {
    "linear": "linear.problem:LinearProblem",
    "inverse": "linear.problem:LinearProblem",
    "sylvester": "linear.problem:LinearProblem",
    "nonlinear": "expressions.equations:EquationsProblem",
    "minimize": "expressions.minimization:MinimizationProblem",
    "robot": "robot.problem:RobotProblem",
}
FORMS_BY_KEY = {"F": "nonlinear", "objective": "minimize", "arms": "robot"}
"""Keys that show which form a table without `form` means."""


def get_problem_class(form: object) -> type[Problem]:
    if not isinstance(form, str) or form not in PROBLEM_CLASSES:
        raise InputError(describe_unknown_name("form", str(form), PROBLEM_CLASSES))
    problem_class: type[Problem] = resolve_name(f"dcm.znn.problems.{PROBLEM_CLASSES[form]}")
    return problem_class
