"""The exported plug-in is executed in a new namespace, and must compute what the original rule does."""

import linecache
import sys
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import pytest

import dcm
from dcm.scenarios.rule_export import export_main_rules
from dcm.scenarios.user_source import read_definition

ERROR = np.array([[0.3, -2.0]])
PRELUDE = "import dcm\nimport numpy as np\n"


@contextmanager
def define_in_main(source):
    """Execute `source` as a notebook does, and yield its activation `mine`."""
    module, file_name = ModuleType("__main__"), f"<cell {hash(source)}>"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(sys.modules, "__main__", module)
        monkeypatch.setitem(linecache.cache, file_name, (0, None, source.splitlines(True), file_name))
        monkeypatch.setattr(dcm.activation, "_rules", {})
        exec(compile(source, file_name, "exec"), vars(module))
        yield dcm.activation["mine"]


@pytest.mark.parametrize(
    "source",
    [
        "from dcm import activation\nfrom pydantic import PositiveFloat\nSIZE = 2.5\n"
        "@activation\ndef mine(error, *, size: PositiveFloat = SIZE):\n    return size * error\n",
        "from scipy.special import expit\nfrom math import pi, sin as sine\nimport scipy.linalg\n"
        "@dcm.activation('mine')\ndef f(error):\n    return "
        "expit(error) * sine(pi / 3) * scipy.linalg.norm(error)\n",
        "TABLE = {'a': (np.float32(0.1), [1j, -np.inf], {3}), 'b': np.random.rand(2, 2)}\n"
        "def even(n): return n == 0 or odd(n - 1)\ndef odd(n): return n > 0 and even(n - 1)\n"
        "@dcm.activation\ndef mine(error):\n"
        "    return even(4) * error @ TABLE['b'] * TABLE['a'][0] * np.exp(TABLE['a'][1]).sum().real\n",
        "def create_rule(power):\n    def rule(error):\n        return error**power\n    return rule\n"
        "dcm.activation('mine', note='x')(create_rule(3))\n",
        "GAINS = {'a': 0.1, 'b': 0.2, 'c': 0.3}\ndef get_last(): return GAINS['c']\n"
        "def get_first(): return next(iter(GAINS.values()))\n"
        "@dcm.activation\ndef mine(error):\n    return get_last() * get_first() * GAINS['b'] * error\n",
        "cube = lambda x: x**3\ndcm.activation('mine')(lambda error: cube(error))\n",
        "import functools\n@functools.cache\ndef get_size(): return 3\nalias = get_size\n"
        "mine = lambda error: alias() * error\ndcm.activation('mine')(mine)\n",
    ],
    ids=[
        "parameters",
        "imports",
        "values",
        "closure",
        "entries-and-whole-dict",
        "lambda",
        "decorated-helper",
    ],
)
def test_the_plugin_has_the_same_definition_and_results(source, tmp_path, plugin, caplog):
    with define_in_main(PRELUDE + source) as rule:
        export_main_rules([rule], tmp_path, tmp_path, "audit")
        expected = read_definition(rule.function), rule.traits, rule.function(ERROR).tolist()
    assert f"--plugin {tmp_path}/rules.py" in caplog.text
    dcm.load_plugin(tmp_path / "rules.py")
    rule = dcm.activation["mine"]
    assert (read_definition(rule.function), rule.traits, rule.function(ERROR).tolist()) == expected
    assert set(rule.parameter_schema.model_fields) <= {"size"}


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (
            "rng = np.random.default_rng()\n@dcm.activation\ndef mine(e):\n    return rng\n",
            "rng holds a Generator",
        ),
        (
            "for name in 'mine', 'x':\n    @dcm.activation(name)\n    def f(e):\n        return e\n",
            "string literal",
        ),
        ("@dcm.activation\ndef mine(e):\n    return size\n", "size, which mine uses"),
        (
            "CONFIG = {'gain': 2, 'token': 'secret'}\n"
            "@dcm.activation\ndef mine(e, *, key='gain'):\n    return CONFIG[key] * e\n",
            "CONFIG contains text",
        ),
    ],
)
def test_a_rule_that_cannot_be_exported_gets_instructions(source, reason, tmp_path, caplog):
    with define_in_main(PRELUDE + source) as rule:
        export_main_rules([rule], tmp_path, tmp_path, "audit")
    assert reason in caplog.text
    assert "Copy each definition unchanged" in caplog.text
    assert not list(tmp_path.iterdir())


def test_only_the_entries_that_a_rule_reads_are_exported_and_listed(tmp_path, plugin, caplog):
    source = (
        "PASSWORD = 'secret'\nCONFIG = {'gain': 2, 'token': 'secret', 'mode': 'odd', 'salary': 98765}\n"
        "def get_sign(): return -1 if CONFIG.get('mode') == 'odd' else 1\n"
        "@dcm.activation\ndef mine(error):\n"
        "    return CONFIG['gain'] * CONFIG.get('scale', 3) * get_sign() * error\n"
    )
    with define_in_main(PRELUDE + source) as rule:
        export_main_rules([rule], tmp_path, tmp_path, "audit")
    assert "values: CONFIG['gain'], CONFIG['mode'], get_sign." in caplog.text
    exported_source = (tmp_path / "rules.py").read_text()
    assert not [text for text in ("secret", "token", "98765") if text in exported_source]
    dcm.load_plugin(tmp_path / "rules.py")
    assert dcm.activation["mine"].function(ERROR).tolist() == (-6 * ERROR).tolist()
