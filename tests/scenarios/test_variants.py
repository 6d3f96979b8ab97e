import pytest

import dcm

VARIANTS = """
[[variants]]
name = "one group"
groups = [{model = "znn5"}]
aggregation.weights = "equal"

[[variants]]
name = "inverse"
without = ["equation.Q"]
equation.form = "inverse"
groups.2.gain = 0.25
"""


@pytest.fixture
def file(tmp_path):
    path = dcm.init("paper", tmp_path / "mine.toml")
    path.write_text(path.read_text() + VARIANTS)
    return path


def test_without_a_choice_the_scenario_is_the_one_above_the_variants(file):
    assert dcm.load(file).to_toml() == dcm.load("paper", {"name": "mine"}).to_toml()


def test_tables_merge_lists_replace_and_overrides_come_last(file):
    one = dcm.load(dcm.load(file), {"variant": "one group"})
    assert [group.model for group in one.groups] == ["znn5"]
    assert (one.aggregation.screen, one.aggregation.weights) == ("cluster", "equal")
    inverse = dcm.load(file, {"variant": "inverse"})
    assert (inverse.equation.Q, inverse.groups[1].gain, len(inverse.groups)) == (None, 0.25, 4)
    assert dcm.load(file, {"groups.2.gain": 0.75, "variant": "inverse"}).groups[1].gain == 0.75


def test_positions_to_remove_are_those_before_any_removal():
    variants = [{"name": "a", "without": ["groups.1", "groups.2"]}]
    scenario = dcm.load(dcm.load("paper").table | {"variants": variants}, {"variant": "a"})
    assert [group.model for group in scenario.groups] == ["znn3", "znn4"]


def test_run_warns_that_no_variant_is_selected(file, dcm_command):
    status, printed = dcm_command("run", file, "--set=rounds=2", "--set=ledger=none")
    assert status == 0
    assert "none of the variants" in printed


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"name": "a"}, r"write each as a \[\[variants\]\] table"),
        ([{}], "variants.1.name"),
        ([{"name": "a"}, {"name": "a"}], "variants.2.name: 'a' is taken"),
        ([{"name": "a", "seed": 1}], "variants.1.seed"),
        ([{"name": "a", "without": "rounds"}], "variants.1.without"),
        ([{"name": "a", "without": ["equation.q"]}], "keys that are set.*did you mean 'equation.Q'"),
        ([{"name": "a", "round": 1}], "did you mean 'rounds'"),
        ([{"name": "ab"}], "unknown variant 'a': did you mean 'ab'"),
        ([], r"has no \[\[variants\]\]"),
    ],
)
def test_an_invalid_variant_is_named(variants, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(dcm.load("paper").table | {"variants": variants}, {"variant": "a"})
