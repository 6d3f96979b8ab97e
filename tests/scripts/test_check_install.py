import sys
from importlib import metadata

import pytest
from check_install import Installation, InstallCheckError, iterate_dependencies


@pytest.fixture
def installation(tmp_path):
    return Installation(sys.executable, tmp_path, with_pip=False)


def test_only_declared_dependencies_are_linked(tmp_path):
    (tmp_path / "METADATA").write_text(
        "Name: mine\nRequires-Dist: eth-hash[pycryptodome]\nRequires-Dist: jinja2\n"
        'Requires-Dist: pytest; extra == "test"\n'
    )
    names = {
        dependency.name.lower() for dependency in iterate_dependencies(metadata.Distribution.at(tmp_path))
    }
    assert names == {"eth-hash", "pycryptodome", "jinja2", "markupsafe"}


def test_the_checkout_and_the_build_tools_are_inaccessible(installation, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    tools = "from shutil import which; print(which('node'), which('cc'))"
    assert installation.run_program("python", "-c", tools) == "None None\n"
    with pytest.raises(InstallCheckError, match="No module named 'dcm'"):
        installation.check_builtins(full_size=False)


def test_a_package_from_elsewhere_fails(installation, tmp_path):
    (tmp_path / "dcm.py").touch()
    (installation.site_packages / "checkout.pth").write_text(str(tmp_path))
    with pytest.raises(InstallCheckError, match="dcm comes from"):
        installation.check_builtins(full_size=False)


def test_a_warning_that_a_user_would_see_fails(installation):
    with pytest.raises(InstallCheckError, match="UserWarning: old"):
        installation.run_program("python", "-c", "import warnings; warnings.warn('old')")
