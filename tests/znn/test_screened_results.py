import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dcm
from dcm import registry
from dcm.znn.mixing import mix_nearest_neighbors
from tests.support.runs import get_silencing_rounds, list_colluders, run_unsigned

GROUPS = [{"model": "znn1", "workers": 1}] * 4


@pytest.fixture(autouse=True)
def restore_screens(monkeypatch):
    monkeypatch.setattr(registry.screen, "_rules", dict(registry.screen._rules))


def test_mixing_matches_the_example_of_byzfl_and_its_definition():
    mixed = mix_nearest_neighbors(np.arange(1.0, 10).reshape(3, 3, 1), 0.4)
    assert mixed[:, :, 0].tolist() == [[2.5, 3.5, 4.5], [2.5, 3.5, 4.5], [5.5, 6.5, 7.5]]
    vectors = np.random.default_rng(0).normal(size=(11, 4))
    expected = vectors[np.argsort(cdist(vectors, vectors))[:, :8]].mean(axis=1)
    assert mix_nearest_neighbors(vectors.reshape(11, 2, 2), 0.3).reshape(11, 4) == pytest.approx(expected)


@pytest.mark.parametrize(("screen", "attackers_per_group"), [("verify", 4), ("cluster", 2)])
def test_mixing_marks_only_attackers(screen, attackers_per_group):
    attackers = list_colluders(attackers_per_group, groups=1)
    result = run_unsigned(
        rounds=12,
        groups=[{"model": "znn1"}],
        aggregation={"screen": screen, "mixing": 0.4 if screen == "cluster" else 0.2},
        attacks=[{"kind": "bias", "nodes": attackers}],
    )
    assert [node["node"] for node in result.nodes if node["marks"]] == attackers
    assert get_silencing_rounds(result) == dict.fromkeys(attackers, 9)
    assert result.error[3:].max() < 0.02


def test_screen_receives_the_mixed_steps():
    attacks = [{"kind": "bias", "nodes": ["w1.1"]}]
    plain, mixed = (
        run_unsigned(rounds=1, groups=[{"model": "znn1"}], aggregation=aggregation, attacks=attacks).solution
        for aggregation in ({"screen": "none"}, {"screen": "none", "mixing": 0.2})
    )
    # The attacker's weight falls from 1/5 to 1/4 of 1/5.
    assert plain - mixed == pytest.approx(np.full((1, 2, 2), 0.5 * (1 / 5 - 1 / 20)))


def test_screen_state_reaches_a_new_aggregator_and_an_auditor_that_rounds_differently(tmp_path):
    factors, seen = [1.0], set()

    @dcm.screen(state=True)
    def counting(steps, case):
        state = np.zeros((1, 1)) if case.state is None else case.state
        seen.add((case.workers[0], round(state[0, 0])))
        return dcm.Screening(step=steps[0] * (1 - 0.5 ** (state[0, 0] + 1)), state=factors[0] * (state + 1))

    result = run_unsigned(
        out=tmp_path / "run",
        rounds=8,
        signature="ed25519",
        groups=GROUPS,
        aggregation__screen="counting",
        replacements=[{"node": "a2", "round": 2}],
    )
    assert result.weights[-1, 1] > 0
    assert {count for name, count in seen if name == "w1.1"} == set(range(8))
    factors[0] = 1 + 1e-15
    assert dcm.audit(tmp_path / "run").complete
    factors[0] = 1 + 1e-9
    assert "state" in dcm.audit(tmp_path / "run").finding.detail


@pytest.mark.parametrize(
    ("is_declared", "state", "message"),
    [
        (False, np.eye(2), "registered with state=True"),
        (True, 1.0, "2-D array"),
        (True, np.full((1, 1), np.nan), "finite"),
        (True, np.zeros((100, 100)), "1 to 4128"),
    ],
)
def test_invalid_screen_state_is_rejected(is_declared, state, message):
    dcm.screen("invalid", state=is_declared)(lambda steps, case: dcm.Screening(state=state))
    with pytest.raises(dcm.InputError, match=message):
        run_unsigned(rounds=1, groups=GROUPS, aggregation__screen="invalid")
