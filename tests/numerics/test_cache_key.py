import functools

import numpy as np

from dcm.diffusion.engine.stages import build_combine_stage
from dcm.diffusion.rules.baselines import metropolis, uniform
from dcm.numerics import cache_key
from dcm.numerics.cache_key import compute_cache_key, compute_source_digest, is_builtin


def compute_stage_key(rule=uniform, prototype=(0.0,), lengths=(3, 3, 3, 3), signature="void", version="1"):
    return compute_cache_key(build_combine_stage(rule, prototype, lengths), signature, version)


def test_source_digest_covers_exactly_the_compiled_packages(tmp_path):
    compiled_file, other_file = tmp_path / "diffusion/rules/constants.py", tmp_path / "cli/app.py"
    for path in (compiled_file, other_file):
        path.parent.mkdir(parents=True)
        path.write_text("GAIN = 1")
    digest = compute_source_digest(tmp_path)
    other_file.write_text("GAIN = 2")
    assert compute_source_digest(tmp_path) == digest
    compiled_file.write_text("GAIN = 2")
    assert compute_source_digest(tmp_path) != digest


def test_key_depends_on_closure_signature_versions_and_source(monkeypatch):
    assert compute_stage_key() == compute_stage_key()
    keys = [
        compute_stage_key(),
        compute_stage_key(rule=metropolis),
        compute_stage_key(rule=None),
        compute_stage_key(prototype=(0,)),
        compute_stage_key(prototype=(False,)),
        compute_stage_key(lengths=(4, 4, 4, 4)),
        compute_stage_key(signature="float64"),
        compute_stage_key(version="2"),
    ]
    monkeypatch.setattr(np, "__version__", "0")
    keys.append(compute_stage_key())
    monkeypatch.setattr(cache_key, "SOURCE_DIGEST", "0")
    keys.append(compute_stage_key())
    assert len(set(keys) - {None}) == len(keys)


def test_user_function_has_no_key_even_if_it_wraps_a_builtin():
    @functools.wraps(uniform)
    def wrapper(node, inbox):
        uniform(node, inbox)

    assert not is_builtin(wrapper)
    assert compute_stage_key(rule=wrapper) is None
