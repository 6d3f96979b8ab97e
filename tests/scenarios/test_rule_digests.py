import sys

import pytest

import dcm
from tests.support.runs import run_signed

ATTACK = "@dcm.attack\ndef nudge(step, attempt):\n    return step + SIZE\n"


def run_with_attack(output_directory):
    attacks = [{"kind": "nudge", "nodes": ["w1.1"]}]
    run_signed(out=output_directory, rounds=2, ledger="none", attacks=attacks)
    return output_directory


def test_the_audit_accepts_the_same_plugin_from_another_path_and_rejects_a_changed_constant(
    plugin, tmp_path, dcm_command
):
    path = plugin(f"SIZE = 0.0\n{ATTACK}")
    run_directory = run_with_attack(tmp_path / "run")
    assert dcm_command("audit", run_directory)[0] == 0  # which also unloads the plug-in
    (tmp_path / "copy.py").write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert dcm_command("audit", run_directory, "--plugin=copy.py")[0] == 0
    (tmp_path / "other.py").write_text(path.read_text().replace("0.0", "9.0"))
    exit_code, output = dcm_command("audit", run_directory, "--plugin=other.py")
    assert exit_code == 2
    assert "the rule 'nudge' in" in output
    assert "other.py is not the code that the run was made with" in output


def test_the_digest_covers_a_module_that_the_plugin_imports(plugin, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "nudge_size.py").write_text("SIZE = 0.0")
    plugin(f"from nudge_size import SIZE\n{ATTACK}")
    del sys.modules["nudge_size"]
    run_directory = run_with_attack(tmp_path / "run")
    assert dcm.audit(run_directory).complete
    (tmp_path / "nudge_size.py").write_text("SIZE = 9.0")
    with pytest.raises(dcm.InputError, match="not the code that the run was made with"):
        dcm.audit(run_directory)


@pytest.mark.parametrize(
    ("has_source", "expected_note"), [(True, "only its definition"), (False, "was not available")]
)
def test_the_audit_says_what_a_rule_of_the_main_program_leaves_uncommitted(
    has_source, expected_note, tmp_path, monkeypatch
):
    monkeypatch.setattr(dcm.attack, "_rules", dict(dcm.attack._rules))
    (tmp_path / "program.py").write_text(ATTACK)
    code = compile(ATTACK, str(tmp_path / "program.py") if has_source else "<generated>", "exec")
    exec(code, {"__name__": "__main__", "dcm": dcm, "SIZE": 0.0})
    audit = dcm.audit(run_with_attack(tmp_path / "run"))
    assert audit.complete
    assert any(expected_note in note for note in audit.not_checked)


@pytest.mark.parametrize(
    "source",
    [
        "from nudge_factory import create_attack\ndcm.attack('nudge')(create_attack(0.0))\n",
        "import functools\n@dcm.attack('nudge')\n@functools.wraps(dcm.attack['crash'].function)\n"
        "def wrapper(step, attempt):\n    return step + 0.0\n",
    ],
    ids=["factory", "wrapper"],
)
def test_the_digest_covers_the_file_that_registers_the_rule(source, plugin, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nudge_factory", raising=False)
    (tmp_path / "nudge_factory.py").write_text("create_attack = lambda size: lambda step, _: step + size")
    plugin(source)
    run_directory = run_with_attack(tmp_path / "run")
    plugin(source.replace("0.0", "9.0"))
    with pytest.raises(dcm.InputError, match="not the code that the run was made with"):
        dcm.audit(run_directory)


def test_a_run_commits_to_the_loaded_version_of_an_edited_module(plugin, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module_path = tmp_path / "edited_size.py"
    module_path.write_text("SIZE = 0.0")
    plugin(f"from edited_size import SIZE\n{ATTACK}")
    module_path.write_text("SIZE = 9.25")
    run_directory = run_with_attack(tmp_path / "run")
    del sys.modules["edited_size"]
    with pytest.raises(dcm.InputError, match="not the code"):
        dcm.audit(run_directory)
    module_path.write_text("SIZE = 0.0")
    assert dcm.audit(run_directory).complete
