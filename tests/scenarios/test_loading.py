import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dcm
from dcm.scenarios.loading import parse_value

MINIMAL = 'kind = "znn"\n[equation]\nP = [["2+sin(t)"]]\nQ = [["t"]]\n'


@pytest.mark.parametrize("name", dcm.builtins())
def test_a_scenario_with_its_defaults_filled_in_loads_to_itself(name, tmp_path):
    scenario = dcm.load(name)
    for file_name, content in {"scenario.toml": scenario.to_toml(), **scenario.files}.items():
        (tmp_path / file_name).write_bytes(content)
    assert dcm.load(tmp_path / "scenario.toml").to_toml() == scenario.to_toml()


@pytest.mark.parametrize("text", [MINIMAL, "\ufeff" + MINIMAL, MINIMAL.replace("\n", "\r\n")])
def test_only_the_kind_and_the_problem_have_no_default(text, tmp_path):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    scenario = dcm.load(tmp_path / "mine.toml")
    assert (scenario.name, scenario.rounds, scenario.signature, scenario.ledger) == (
        "mine",
        857,
        "dsa",
        "embedded",
    )
    assert [(group.model, group.workers) for group in scenario.groups] == [
        (f"znn{n}", 5) for n in (1, 2, 3, 4)
    ]
    assert scenario.aggregation.screen == "verify"


def test_overrides_count_from_one_and_do_not_modify_the_original():
    first = dcm.load("byzantine")
    keys = {"attacks.1.size": 2, "groups.2.model": "znn5", "groups.5.model": "znn1", "seed": np.int64(3)}
    second = dcm.load(first, keys)
    assert (second.attacks[0].size, second.groups[1].model, len(second.groups), second.seed) == (
        2,
        "znn5",
        5,
        3,
    )
    assert dcm.load(first, {"seed": 0}).to_toml() == first.to_toml() == dcm.load("byzantine").to_toml()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2", 2),
        ("1e-3", 1e-3),
        ("verify", "verify"),
        ('["w1.1"]', ["w1.1"]),
        ("1\nx = 2", "1\nx = 2"),
        ("", ""),
    ],
)
def test_values_on_the_command_line(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"round": 5}, "unknown key 'round': did you mean 'rounds'"),
        ({"network.los": 0.1}, "network: unknown key 'los': did you mean 'loss'"),
        ({"groups.2.gian": 1}, "groups.2: unknown key 'gian': did you mean 'gain'"),
        ({"groups.1": {"modle": "znn1"}}, "groups.1: unknown key 'modle': did you mean 'model'"),
        ({"screen": "cluster"}, r"belongs under \[aggregation\]"),
        ({"attacks": {"kind": "bias"}}, r"write \[\[attacks\]\]"),
        ({"ledger": "ftp://host"}, "or a JSON-RPC URL"),
        ({"groups.1.model": "ZNN1"}, "did you mean 'znn1'"),
        ({"groups.1.gain": -1}, "groups.1.gain: input should be greater than or equal to 0, not -1"),
        ({"groups.1": {"model": "znn5", "activation": "clip"}}, "applies no activation"),
        ({"groups.9.workers": 1}, "groups has 4 entries, counted from 1"),
        ({"groups.0.workers": 1}, "counted from 1"),
        ({"groups": [{"model": "znn1", "workers": 0}]}, "from 1 to 4096 workers"),
        ({"groups": [{"model": "znn1"}] * 65}, "groups: 65 entries exceed the limit of 64"),
        ({"rounds": "many"}, "rounds: input should be a valid integer, not 'many'"),
        ({"rounds": 10**9}, "rounds: input should be less than or equal to 10000000"),
        ({"rounds.x": 1}, "rounds is a single value"),
        ({"period": float("nan")}, "period: input should be a finite number"),
        ({"kind": "zn"}, "did you mean 'znn'"),
        ({"equation": None}, "equation is missing"),
        ({"equation.Q": [[1], [2], [3]]}, "equation: .*rows"),
        ({"equation.P.1.1": "__import__('os').system('id')"}, "equation: P"),
        ({"equation.P.1.1": "9**9**9"}, "equation: P"),
        ({"signature": "none"}, 'needs ledger = "none"'),
        ({"aggregation.screen": "verfy"}, "did you mean 'verify'"),
        ({"attacks": [{"kind": "bias", "nodes": ["w1.6"]}]}, "attacks.1.nodes: unknown node 'w1.6'"),
        ({"attacks": [{"kind": "bias", "nodes": ["a1"]}]}, "'bias' is not a valid aggregator attack"),
        ({"attacks": [{"kind": "bias", "nodes": ["w1.1"], "start": 5, "stop": 5}]}, "is not after start"),
        ({"joins": [{"group": 5, "round": 1}]}, "joins.1.group: there are only 4 groups"),
        ({"network.partitions": [{"sides": [["a1"], ["a1"]], "duration": 1}]}, "a1 is named twice"),
    ],
)
def test_an_invalid_key_is_named(keys, message):
    with pytest.raises(dcm.InputError, match=f"^paper: .*{message}"):
        dcm.load("paper", keys)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"kind = znn", "not valid TOML.*line 1"),
        (b"", "kind is missing"),
        (MINIMAL.encode("utf-16"), "save it as UTF-8"),
        (b"x = " + b"[" * 10**6, "nested more than 32 deep"),
        (b'"x".' * 10**6 + b"y = 1", "nested more than 32 deep"),
        (b"seed = " + b"9" * 10**6, "not valid TOML"),
        (b'kind = "znn"\n[equation]\nsamples = "log.csv"', "log.csv can't be read"),
        (b'kind = "znn"\n[equation]\nsamples = "/dev/zero"', "is not a file"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(dcm.InputError, match=f"bad.toml.*{message}"):
        dcm.load(tmp_path / "bad.toml")


def test_samples_set_the_period_and_the_rounds_and_their_copy_gets_a_safe_name(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "rounds.csv").write_text("t,P_1_1,Q_1_1\n0,2,1\n0.5,2,2\n1,2,3\n")
    (tmp_path / "s.toml").write_text('kind = "znn"\n[equation]\nsamples = "data/rounds.csv"')
    scenario = dcm.load(tmp_path / "s.toml")
    assert (scenario.period, scenario.rounds, list(scenario.files)) == (0.5, 2, ["equation.samples.csv"])
    assert dcm.load(scenario, {"rounds": 1}).rounds == 1
    for keys in ({"rounds": 3}, {"period": 0.035}):
        with pytest.raises(dcm.InputError, match=r"the samples are .*: remove the key"):
            dcm.load(scenario, keys)


def iterate_dotted_keys(value, path=()):
    entries = (
        value.items() if isinstance(value, dict) else enumerate(value, 1) if isinstance(value, list) else ()
    )
    for key, item in entries:
        yield ".".join(map(str, (*path, key)))
        yield from iterate_dotted_keys(item, (*path, key))


ARBITRARY_VALUES = st.recursive(
    st.sampled_from([0, -1, 2**70, 1e308, True, "", "a1", "znn1", "\0", "t"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["model", "kind", ""]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from(list(iterate_dotted_keys(dcm.load("byzantine").model_dump()))), ARBITRARY_VALUES)
def test_any_value_under_any_key_loads_or_raises_input_error(key, value):
    try:
        scenario = dcm.load("byzantine", {key: value})
    except dcm.InputError as error:
        message = str(error)
    else:
        message = dcm.load(tomllib.loads(scenario.to_toml().decode())).origin
    assert message.startswith(("byzantine: ", "scenario"))


@pytest.mark.parametrize(
    ("url", "stored_url"),
    [
        ("https://user:secret@node.example:8545/v3/secret?key=secret", "https://node.example:8545"),
        ("https://user:1234/secret@node.example/", "https://redacted.invalid"),
        ("https://user:1234?secret@node.example", "https://redacted.invalid"),
        ("http://[::1]:8545/secret", "http://[::1]:8545"),
    ],
)
def test_a_stored_scenario_has_no_part_of_a_credential_and_loads(url, stored_url):
    stored_table = tomllib.loads(dcm.load("paper", {"ledger": url}).to_toml().decode())
    assert dcm.load(stored_table).ledger == stored_url
