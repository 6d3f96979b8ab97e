"""Checks the manual against the product."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

import dcm
from dcm import registry
from dcm.diffusion.estimator import EstimatorSettings
from dcm.diffusion.rules.attacks import AttackSettings as DiffusionAttackSettings
from dcm.diffusion.scenario import DiffusionScenario
from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.sources.linear import LinearSystemSettings
from dcm.diffusion.sources.nonlinear import NonlinearSystemSettings
from dcm.diffusion.topology.settings import TopologySettings
from dcm.network.settings import NetworkSettings, PartitionSettings, TwinSettings
from dcm.znn.aggregation_settings import AggregationSettings
from dcm.znn.scenario import AttackSettings, ZnnScenario
from dcm.znn.settings import GroupSettings, JoinSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def list_builtin_rules(rule_registry):
    return [rule_registry[name] for name in rule_registry if rule_registry[name].is_builtin]


def test_the_commands_of_the_readme_work_in_order(dcm_command):
    lines = [shlex.split(line, comments=True) for line in read_code_blocks("README.md", "sh")[1].splitlines()]
    assert len(lines) > 5
    for _, *arguments in lines:
        if arguments[0] in ("run", "sweep", "up"):
            arguments += ["--set=rounds=8", *(f"--set=groups.{group}.workers=1" for group in (1, 2, 3, 4))]
        code, printed = dcm_command(*arguments)
        assert code == 0, printed


@pytest.mark.parametrize("page", ["README.md", "docs/scenarios.md"])
def test_the_python_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks(page, "python")[0], {})
    assert "(100, " in capsys.readouterr().out


def test_the_toml_examples_load_together():
    scenario = dcm.load(tomllib.loads("\n".join(read_code_blocks("docs/scenarios.md", "toml"))))
    assert (len(scenario.attacks), len(scenario.network.partitions), len(scenario.network.twins)) == (1, 1, 1)


@pytest.mark.parametrize(
    "table",
    [
        ZnnScenario,
        NetworkSettings,
        PartitionSettings,
        TwinSettings,
        GroupSettings,
        AggregationSettings,
        JoinSettings,
        AttackSettings,
    ],
)
def test_the_reference_names_every_key(table):
    page = (ROOT / "docs" / "scenarios.md").read_text()
    assert [key for key in table.model_fields if not re.search(rf"`\[*{key}\]*`|\n{key} = ", page)] == []


@pytest.mark.parametrize("rule_registry", ["model", "screen", "weighting", "attack", "aggregator_attack"])
def test_every_rule_has_a_row_with_its_defaults(rule_registry):
    page = ROOT / "docs" / ("algorithms.md" if rule_registry == "model" else "screens.md")
    rows = re.findall(r"(?m)^\| `([\w-]+)`(.*)", page.read_text())
    for rule in list_builtin_rules(getattr(registry, rule_registry)):
        defaults = [
            rf"`{key}`( \w)? = {field.default:g}\b"
            for key, field in rule.parameter_schema.model_fields.items()
            if field.default is not None
        ]
        assert any(
            name == rule.name and all(re.search(pattern, row) for pattern in defaults) for name, row in rows
        ), rule.name


def iterate_diffusion_rows(heading):
    """Each name in the first column of the tables under this heading, with the rest of its row."""
    pages = "".join(
        (ROOT / "docs" / f"{page}.md").read_text() for page in ("diffusion", "censored", "fitting")
    )
    for table in re.findall(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", pages):
        for row in table.splitlines():
            first, *cells = (cell.strip() for cell in row[1:-1].split("|"))
            yield from ((name, cells) for name in re.findall(r"`([\w.-]+)`", first))


def format_default(default):
    if isinstance(default, list):
        return f"`[{', '.join(map(format_default, default))}]`"
    if isinstance(default, bool):
        return str(default).lower()
    return f"`{default}`" if isinstance(default, str) else f"{default:g}"


def has_default(field):
    return not field.is_required() and field.default is not None


def test_the_diffusion_reference_has_exactly_the_schemas_keys_and_their_defaults():
    tables = {
        "topology": [TopologySettings],
        "data": [LinearSystemSettings, NonlinearSystemSettings, DataFileSettings],
        "estimator": [EstimatorSettings],
        "attacks": [DiffusionAttackSettings],
    }
    top_level_keys = DiffusionScenario.model_fields.keys() - dcm.Scenario.model_fields.keys() - tables.keys()
    fields = [(key, DiffusionScenario.model_fields[key]) for key in top_level_keys]
    for name, schemas in tables.items():
        fields += [
            (f"{name}.{key}", field) for schema in schemas for key, field in schema.model_fields.items()
        ]
    documented = {(key, default) for key, (default, _) in iterate_diffusion_rows("key")}
    assert {key for key, _ in documented} == {key for key, _ in fields}
    defaults = {(key, format_default(field.default)) for key, field in fields if has_default(field)}
    # These defaults are derived from other keys.
    assert defaults - documented == {("signed_rounds", "0"), ("estimator.adapt", "`lms`")}


@pytest.mark.parametrize(
    ("heading", "rule_registry"),
    [("`adapt`", dcm.adapt_rule), ("`combine`", dcm.combine_rule), ("`kind`", dcm.diffusion_attack)],
)
def test_the_diffusion_reference_has_exactly_the_rules_and_their_parameters(heading, rule_registry):
    def format_parameters(rule):
        return ", ".join(
            f"`{key}` = {format_default(field.default)}" if has_default(field) else f"`{key}`"
            for key, field in rule.parameter_schema.model_fields.items()
        )

    documented = {name: cells[-1] for name, cells in iterate_diffusion_rows(heading)}
    assert documented == {rule.name: format_parameters(rule) for rule in list_builtin_rules(rule_registry)}


def test_the_diffusion_reference_has_exactly_the_bases_and_their_orders():
    documented = {name: order for name, (_, order, _) in iterate_diffusion_rows("`basis`")}
    assert documented == {
        rule.name: str(rule.traits.get("order", "")) for rule in list_builtin_rules(dcm.basis)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
