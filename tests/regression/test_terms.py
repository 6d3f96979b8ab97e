import numpy as np

from dcm.regression.terms import Expansion


def test_regressor_has_one_constant_followed_by_each_tap():
    expansion = Expansion("hermite", 2, 2)
    regressors = expansion.build_regressors(np.array([[2.0], [3.0]]))
    assert expansion.get_term_names(["x"]) == ["const", "x", "f2(x)", "x[-1]", "f2(x[-1])"]
    assert expansion.count_terms(1) == 5
    assert regressors[1].tolist() == [1, 3, 8, 2, 3]
    assert np.isnan(regressors[0, 3:]).all()
