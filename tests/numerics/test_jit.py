import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.extending import overload

from dcm.numerics import normal_distribution
from dcm.numerics.jit import compile_function, compile_signature
from dcm.numerics.vector_operations import compute_dot_product


def double_value(value):
    return 2 * value


def quadruple_value(value):
    return double_value(double_value(value))


def test_builtin_function_is_compiled_once_per_signature():
    vector = np.array([1.0, 2.0])
    compiled = compile_function(compute_dot_product, vector, vector)
    assert compiled(vector, vector) == 5
    assert compile_function(compute_dot_product, np.ones(7), np.ones(7)) is compiled


def test_compile_function_rejects_a_user_function():
    with pytest.raises(TypeError, match=r"double_value.*COMPILED_PACKAGES"):
        compile_function(double_value, 1.0)


def test_user_code_can_call_plain_jitted_and_overloaded_functions():
    def negate_value(value):
        raise NotImplementedError

    overload(negate_value)(lambda value: lambda value: -value)
    increment_value = numba.njit(lambda value: value + 1)

    def call_all(value):
        return negate_value(increment_value(quadruple_value(value)))

    assert compile_signature(call_all, (numba.float64,), "a test function")(2.0) == -9


def test_cached_code_cannot_call_a_user_function(monkeypatch):
    monkeypatch.setattr(normal_distribution, "compute_exp_negative", double_value)
    with pytest.raises(TypingError, match="compute_exp_negative"):
        compile_function(normal_distribution.compute_exp, np.float32(1))


def test_plain_functions_stay_uncallable_in_an_applications_own_numba_code():
    compile_signature(quadruple_value, (numba.float64,), "a test function")
    with pytest.raises(TypingError, match="double_value"):
        numba.njit(quadruple_value)(1.0)


def test_environment_disables_cache_settings_from_the_working_directory():
    names = ("NUMBA_CACHE_DIR", "NUMBA_CACHE_LOCATOR_CLASSES")
    environment = {name: value for name, value in os.environ.items() if name not in names}
    program = f"import os, sys, dcm.numerics; print([os.environ[n] for n in {names}], 'numba' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output == "['', ''] False\n"
