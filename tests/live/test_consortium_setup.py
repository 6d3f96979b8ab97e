import json

import pytest

import dcm


def assert_rejected(message, function, *arguments, **options):
    with pytest.raises(dcm.InputError, match=message):
        function(*arguments, **options)


def test_invalid_arguments_of_init_are_rejected(tmp_path):
    directory, address = tmp_path / "consortium", dcm.make_key(tmp_path / "own.key")
    assert_rejected("File exists", dcm.make_key, tmp_path / "own.key")
    for message, options in {
        "'somewhere' is not a valid endpoint": {"endpoints": {"a1": "somewhere"}},
        "2 nodes have the endpoint 127.0.0.1:7702": {"endpoints": {"a1": "127.0.0.1:7702"}},
        "unknown listening node": {"endpoints": {"w1.1": "127.0.0.1:1"}},
        "public key of w1.1": {"public_keys": {"w1.1": address}},
        "a1 is invalid: it has no transport key.*key FILE --show": {"public_keys": {"a1": address[:42]}},
        "transport key is not signed": {"public_keys": {"a1": f"0x{'11' * 20}{address[42:]}"}},
        "not a valid endpoint: expected": {"endpoints": {"a1": "[::g]:7701"}},
        "same key": {"public_keys": {"a1": address, "a2": address}},
        "pace must be .* not -1": {"pace": -1},
        "tick must be .* not 0": {"tick": 0},
    }.items():
        assert_rejected(message, dcm.init_consortium, "paper", directory, **options)
    dcm.run(dcm.load("paper", {"rounds": 1, "ledger": "none"}), tmp_path / "run")
    assert_rejected("must not contain keys", dcm.init_consortium, "paper", tmp_path / "run" / "consortium")


def test_invalid_arguments_of_deploy_and_node_are_rejected(anvil, tmp_path):
    directory, own_key = tmp_path / "consortium", tmp_path / "own.key"
    dcm.make_key(own_key)
    dcm.make_key(worker_key := tmp_path / "worker.key", "dsa")
    roster, key = dcm.init_consortium("paper", directory), directory / "keys" / "a1.key"
    assert_rejected("not deployed yet", dcm.node, roster, key, rpc=anvil.url)
    dcm.deploy_consortium(directory, anvil.url)
    assert_rejected("already deployed", dcm.deploy_consortium, directory, anvil.url)
    assert_rejected("--rpc", dcm.node, roster, key)
    assert_rejected("does not belong to a founder", dcm.node, roster, worker_key, rpc=anvil.url)
    assert_rejected("sign with dsa", dcm.node, roster, own_key, rpc=anvil.url, join=1)
    assert_rejected("no group 5", dcm.node, roster, tmp_path / "new.key", rpc=anvil.url, join=5)
    key.chmod(0o644)
    assert_rejected("chmod 600", dcm.node, roster, key, rpc=anvil.url)
    key.chmod(0o600)
    content = json.loads(roster.read_text())
    content["nodes"]["a2"]["key"] = dcm.make_key(tmp_path / "other.key")
    roster.write_text(json.dumps(content))
    assert_rejected("key of a2 was changed", dcm.node, roster, key, rpc=anvil.url)
    content["files"]["scenario.toml"] = content["files"]["scenario.toml"][4:]
    roster.write_text(json.dumps(content))
    assert_rejected("changed after deployment", dcm.node, roster, key, rpc=anvil.url)


def test_a_format_1_roster_is_accepted_only_before_deployment(anvil, tmp_path):
    scenario = dcm.load("paper", {"groups": [{"model": "znn1", "workers": 1}], "signature": "ed25519"})
    roster = dcm.init_consortium(scenario, tmp_path / "consortium")

    def downgrade_roster():
        content = json.loads(roster.read_text())
        assert list(content) == ["format", "pace", "tick", "nodes", "contract", "charter", "files"]
        assert content["format"] == 2
        for name, node in content["nodes"].items():
            node["key"] = node["key"][: 42 if name == "a1" else 66]
        roster.write_text(json.dumps(content | {"format": 1}))

    nodes = json.loads(roster.read_text())["nodes"]
    downgrade_roster()
    dcm.deploy_consortium(roster, anvil.url)
    assert json.loads(roster.read_text())["nodes"] == nodes
    downgrade_roster()
    message = r"deployed by dcm 0\.1\.0.*dcm consortium init"
    assert_rejected(message, dcm.node, roster, roster.parent / "keys" / "a1.key", rpc=anvil.url)
    assert_rejected(message, dcm.deploy_consortium, roster, anvil.url)
