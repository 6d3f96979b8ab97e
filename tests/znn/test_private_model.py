import numpy as np
import pytest

import dcm
from dcm import registry
from dcm.znn.workload import ZnnWorkload
from tests.support.runs import run_unsigned
from tests.znn.trust_region.fixtures import assert_error_bound, run_in_region

GROUPS = [{"model": "znn3", "workers": 1}]


def use_private_model(patch, model_name):
    create_worker = ZnnWorkload.create_worker

    def create_private_worker(self, *arguments):
        self.use_private_model(model_name)
        return create_worker(self, *arguments)

    patch.setattr(ZnnWorkload, "create_worker", create_private_worker)


def test_model_and_its_state_stay_in_the_worker(tmp_path):
    inputs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry.model, "_rules", dict(registry.model._rules))

        @dcm.model(state=True, solutions=2, integral=True)
        def secret(now):
            inputs.append((now.state, now.solutions, now.integral, now.E))
            step = np.linalg.solve(now.P, now.period * (now.dQ - now.dP @ now.X) - now.E)
            return step, np.full((1, 1), 1234.5 + now.round)

        use_private_model(patch, "secret")
        result = run_in_region(out=tmp_path / "run", rounds=8, signature="ed25519", groups=GROUPS)
    assert result.solution == pytest.approx(run_in_region(rounds=8, groups=[{"model": "znn1"}]).solution)
    assert inputs[0][0] is None
    assert np.array_equal(inputs[0][2], inputs[0][3])
    state, solutions, _, _ = inputs[-1]
    assert state.tolist() == [[1234.5 + 6]]
    assert np.array_equal(solutions, result.solution[[6, 5]])
    assert dcm.audit(tmp_path / "run").complete
    for path in filter(lambda path: path.is_file(), (tmp_path / "run").rglob("*")):
        assert b"secret" not in path.read_bytes()
        assert state.tobytes() not in path.read_bytes()


def test_private_integral_removes_the_lag_of_newton_iteration(monkeypatch):
    use_private_model(monkeypatch, "znn4")
    # Without projection, the error of znn3 is 0.1, and that of znn4 0.01.
    result = run_unsigned(rounds=10, groups=GROUPS, aggregation={"screen": "trust-region", "radius": 1e6})
    assert_error_bound(result.solution, radius=1e6)
    assert result.error[4:].max() < 0.02


@pytest.mark.parametrize(
    ("screen", "model_name", "message"),
    [
        ("verify", "znn1", 'needs aggregation.screen = "trust-region"'),
        ("trust-region", "zn1", "unknown model"),
    ],
)
def test_private_model_needs_trust_region_and_a_known_name(screen, model_name, message):
    with pytest.raises(dcm.InputError, match=message):
        ZnnWorkload(dcm.load("paper", {"aggregation.screen": screen})).use_private_model(model_name)
