import pytest

import dcm


def load_with_attack(kind, nodes):
    return dcm.load("paper", {"attacks": [{"kind": kind, "nodes": nodes}]})


def test_attack_on_both_roles_selects_one_rule_per_role():
    (attack,) = load_with_attack("crash", ["w1.1", "a1", "w2.1", "a2"]).attacks
    assert attack.get_rules() == [dcm.attack["crash"], dcm.aggregator_attack["crash"]]


@pytest.mark.parametrize(
    ("kind", "node_name", "message"),
    [
        ("bias", "a1", "'bias' is not a valid aggregator attack, and a1 is an aggregator"),
        ("lie", "w1.1", "'lie' is not a valid worker attack, and w1.1 is not an aggregator"),
        ("lie", "a5", "unknown node 'a5'"),
        ("bias", "anyone", "unknown node 'anyone'"),
    ],
)
def test_attack_must_match_an_existing_node_and_its_role(kind, node_name, message):
    with pytest.raises(dcm.InputError, match=message):
        load_with_attack(kind, [node_name])


def test_run_directory_holds_only_the_sample_columns_that_the_run_reads(tmp_path):
    rows = "".join(f"{index / 10},Ada Example,2,{index}\n" for index in range(4))
    (tmp_path / "log.csv").write_text("t,operator,P_1_1,Q_1_1\n" + rows)
    (tmp_path / "scenario.toml").write_text(
        'kind = "znn"\nsignature = "ed25519"\nequation.samples = "log.csv"'
    )
    dcm.run(dcm.load(tmp_path / "scenario.toml"), tmp_path / "run")
    (published_file,) = (path for path in (tmp_path / "run").rglob("*.csv") if "P_1_1" in path.read_text())
    assert published_file.read_text() == "t,P_1_1,Q_1_1\n" + rows.replace("Ada Example,", "")
    assert dcm.audit(tmp_path / "run").complete
