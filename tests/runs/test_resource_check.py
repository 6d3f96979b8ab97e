import shutil
from types import SimpleNamespace

import pytest

import dcm
from dcm.runs import resource_check
from dcm.scenarios.kinds import create_workload
from tests.support.runs import run_signed


def load_inverse_scenario(size, **overrides):
    P = [[f"{99 * (i == j)} + sin(t + {i * i + 3 * i * j})" for j in range(size)] for i in range(size)]
    scenario = {"kind": "znn", "signature": "ed25519", "equation": {"form": "inverse", "P": P}}
    return dcm.load(scenario, {"ledger": "none", **overrides})


@pytest.mark.parametrize("has_directory", [True, False])
def test_a_run_that_exceeds_the_free_disk_space_is_rejected_with_its_size(
    has_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(dcm.InputError, match=r"about \d+\.\d MB of disk space, and .* has 1\.0 MB"):
        run_signed(out=tmp_path / "run" if has_directory else None)
    assert list(tmp_path.iterdir()) == []


def test_a_run_that_exceeds_the_memory_is_rejected_with_its_size(monkeypatch):
    monkeypatch.setattr(resource_check, "get_memory_limit", lambda: 10**9)
    scenario = load_inverse_scenario(60, groups=[{"model": "znn1", "workers": 1000}])
    with pytest.raises(dcm.InputError, match=r"about 1\.\d GB of memory, and this machine has 1\.0 GB"):
        dcm.run(scenario)


@pytest.mark.parametrize(
    "scenario",
    [
        load_inverse_scenario(2, rounds=5),
        load_inverse_scenario(30, rounds=5),
        dcm.load("resilient-diffusion", {"rounds": 20, "trials": 1, "signed_rounds": 5, "ledger": "none"}),
    ],
    ids=["small", "large", "diffusion"],
)
def test_the_estimate_is_near_the_size_of_the_evidence(scenario, tmp_path):
    dcm.run(scenario, tmp_path / "run")
    size = create_workload(scenario).estimate_size()
    estimate = 5 * (size.round_evidence - size.repeated_evidence)
    assert 0.8 < estimate / (tmp_path / "run" / "evidence" / "rounds.bin").stat().st_size < 2
