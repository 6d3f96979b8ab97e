import hmac
import json
from pathlib import Path

import pytest
import tomli_w

import dcm
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import decode
from tests.federated.fixtures import (
    SIGNED,
    SITES,
    create_scenario,
    generate_sites,
    run_sites,
    run_until_stopped,
    write_sites,
)

FRAMES = generate_sites()


@pytest.fixture(scope="module")
def signed_run(tmp_path_factory):
    """The run directory, the sites' files, and each round's record."""
    directory, rounds = tmp_path_factory.mktemp("federated"), []
    files = write_sites(FRAMES, directory)
    with dcm.deploy(create_scenario(settings=SIGNED), directory / "run", data=files) as deployment:
        deployment.run(watch=rounds.append)
    return directory / "run", files, [round_result.record for round_result in rounds], rounds


def test_the_first_record_commits_to_each_file_and_only_the_last_has_a_solution(signed_run):
    directory, files, records, rounds = signed_run
    summary = json.loads((directory / "summary.json").read_text())
    commitments = decode(RecordBody.decode(records[0].body, None).extra_data, dict[str, bytes])
    for site, path in files.items():
        salt = bytes.fromhex(Path(f"{directory}.salts/{site}.salt").read_text())
        expected = hmac.digest(salt, bytes.fromhex(summary["run"]) + path.read_bytes(), "sha256")
        assert commitments[site] == expected == bytes.fromhex(summary["commitments"][site])
    solutions = [round_result.content.solution.ravel().tolist() for round_result in rounds]
    assert solutions == [[]] * (len(rounds) - 1) + [list(summary["coefficients"].values())]


def test_the_audit_lists_the_sites_whose_files_it_lacks(signed_run):
    directory, files, *_ = signed_run
    audit = dcm.audit(directory)
    assert (audit.sound, audit.complete, audit.unchecked_sites) == (True, True, SITES)
    assert any("north, south, east" in sentence for sentence in audit.not_checked)
    assert dcm.audit(directory, data={"south": files["south"]}).unchecked_sites == ["north", "east"]
    assert dcm.audit(directory, data=files).unchecked_sites == []


@pytest.mark.parametrize("content", [FRAMES["south"][1:].to_csv(index=False), "not a table"])
def test_a_changed_file_is_caught_by_its_own_audit(signed_run, tmp_path, content):
    (tmp_path / "changed.csv").write_text(content)
    finding = dcm.audit(signed_run[0], data={"south": tmp_path / "changed.csv"}).finding
    assert (finding.rule, finding.signer, finding.round) == ("commitment", "south", 0)


def test_a_wrong_or_missing_salt_is_an_error_and_no_verdict(signed_run, tmp_path):
    directory, files, *_ = signed_run
    data = {"south": files["south"]}
    for arguments, message in [
        ({"data": data, "salts": {"south": f"{directory}.salts/east.salt"}}, "site south: the salt is not"),
        ({"data": data, "salts": {"south": files["south"]}}, "is not a salt file"),
        ({"salts": {"south": f"{directory}.salts/south.salt"}}, "has a salt but no file"),
        ({"data": {"suoth": files["south"]}}, "unknown site 'suoth'"),
    ]:
        with pytest.raises(dcm.InputError, match=message):
            dcm.audit(directory, **arguments)


def test_false_sums_pass_every_audit_but_that_of_their_site(tmp_path):
    attacks = [{"kind": "false-data", "nodes": ["east"]}]
    result = run_sites(FRAMES, SIGNED | {"attacks": attacks}, tmp_path / "run")
    assert "NOT reliable" in result.warnings[0]
    audit = dcm.audit(tmp_path / "run", data={site: FRAMES[site] for site in ("north", "south")})
    assert (audit.sound, audit.unchecked_sites) == (True, ["east"])
    finding = dcm.audit(tmp_path / "run", data={"east": FRAMES["east"]}).finding
    assert (finding.rule, finding.signer, finding.round) == ("site-sums", "east", 1)


@pytest.mark.parametrize(
    ("kind", "node", "code", "mark_count"),
    [
        ("crash", "south", "stalled", 0),
        ("censor", "a2", "stalled", 0),
        ("malformed", "south", "stalled", 4),
        ("wrong-mask", "south", "invalid-totals", 0),
    ],
)
def test_a_faulty_site_or_aggregator_gives_a_sound_run_without_a_fit(tmp_path, kind, node, code, mark_count):
    settings = SIGNED | {"attacks": [{"kind": kind, "nodes": [node], "start": 3}], "max_idle_rounds": 3}
    error = run_until_stopped(FRAMES, settings, tmp_path / "run")
    assert not isinstance(error, dcm.InputError)
    assert error.result.summary["verdict_code"] == code
    assert error.result.summary.get("causes") == (["south"] if code == "stalled" else None)
    assert sum(row["marks"] for row in error.result.nodes) == mark_count
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)
    assert "NO fit" in audit.warnings[0]


def test_results_accumulate_across_rounds_to_the_same_fit():
    attacks = [
        {"kind": "crash", "nodes": [site], "start": start, "stop": start + 2}
        for site, start in [("north", 0), ("south", 1), ("east", 5)]
    ]
    expected, summary = run_sites(FRAMES).summary, run_sites(FRAMES, {"attacks": attacks}).summary
    assert summary["rounds"] > expected["rounds"]
    assert summary["coefficients"] == expected["coefficients"]


def test_the_commands_run_audit_show_and_report_a_fit(dcm_command, tmp_path):
    Path("fit.toml").write_text(tomli_w.dumps(create_scenario(settings=SIGNED)))
    options = [f"--data={site}={path.name}" for site, path in write_sites(FRAMES, tmp_path).items()]
    exit_code, output = dcm_command("run", "fit.toml", *options[:2])
    assert (exit_code, "no file for east" in output) == (2, True)
    exit_code, output = dcm_command("run", "fit.toml", "--out=run", *options)
    assert (exit_code, "run.salts" in output, "not clustered by site" in output) == (0, True, True)
    assert "rests on unchecked sums of 3 sites" in dcm_command("audit", "run")[1]
    Path("run.salts").rename("secrets")
    assert "pass the salt file with --salt north=FILE" in dcm_command("audit", "run", options[0])[1]
    exit_code, output = dcm_command("audit", "run", options[0], "--salt=north=secrets/north.salt")
    assert (exit_code, "Site north is checked" in output) == (0, True)
    assert dcm_command("audit", "run", "--data=north=east.csv", "--salt=north=secrets/north.salt")[0] == 1
    assert "masked sums" in dcm_command("show", "run", "--round=2")[1]
    assert dcm_command("report", "run")[0] == 0
    assert "The pooled fit of 3 sites" in Path("run/report.html").read_text()
    assert dcm.fitted("run").coefficients == run_sites(FRAMES).summary["coefficients"]
