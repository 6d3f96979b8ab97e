"""Directories written by released versions. Every later version must audit them: never regenerate one."""

import shutil
from pathlib import Path

import msgspec
import pytest

import dcm
from tests.support.runs import run_signed

FORMAT_1 = Path(__file__).parent / "formats" / "1"
COMPLETE_RUNS = ["znn", "wide", "tall", "joins", "on-off", "live", "diffusion", "fit"]


def assert_audits_completely(run_directory):
    audit = dcm.audit(run_directory)
    assert (audit.finding, audit.complete) == (None, True)
    assert audit.rounds_on_ledger == audit.rounds > 0
    assert dict(dcm.show(run_directory)[0].rows)["head"] == audit.head


@pytest.mark.parametrize("name", COMPLETE_RUNS)
def test_released_run_opens_and_audits(name):
    assert_audits_completely(FORMAT_1 / name)


def test_released_run_with_a_plugin_audits_only_with_the_plugin(plugin):
    with pytest.raises(dcm.InputError, match=r"plugin_rules\.py"):
        dcm.audit(FORMAT_1 / "plugin")
    plugin((FORMAT_1 / "plugin_rules.py").read_text())
    assert_audits_completely(FORMAT_1 / "plugin")


def test_released_run_without_a_ledger_audits():
    audit = dcm.audit(FORMAT_1 / "no-ledger")
    assert (audit.finding, audit.complete, audit.rounds, audit.rounds_on_ledger) == (None, True, 6, 0)


def test_released_unfinished_run_audits_as_incomplete():
    audit = dcm.audit(FORMAT_1 / "unfinished")
    assert (audit.finding, audit.complete, audit.rounds) == (None, False, 70)


def test_released_sweep_with_alie_reproduces():
    reproduction = dcm.reproduce(FORMAT_1 / "sweep-alie", tolerance=1e-9, jobs=1)
    assert (reproduction.differences, reproduction.compared) == ([], 10)


def test_released_sweep_reproduces_and_reports(tmp_path):
    sweep_directory = shutil.copytree(FORMAT_1 / "sweep", tmp_path / "sweep")
    reproduction = dcm.reproduce(sweep_directory, tolerance=1e-9, jobs=1)
    assert reproduction.differences == []
    assert reproduction.compared > 0
    assert "equation.noise" in dcm.report(sweep_directory).read_text()


@pytest.mark.parametrize("ledger", ["none", "embedded"])
def test_a_new_run_has_format_2_and_cannot_be_presented_as_format_1(ledger, tmp_path):
    result = run_signed(out=tmp_path / "run", rounds=2, ledger=ledger)
    assert result.summary["format"] == 2
    config_path = tmp_path / "run" / "evidence" / "charter.bin"
    stored_format, domain, file_digests, _, *other_fields, _, _ = msgspec.msgpack.decode(
        config_path.read_bytes()
    )
    assert stored_format == 2
    config_path.write_bytes(msgspec.msgpack.encode([domain, file_digests, *other_fields]))
    assert dcm.audit(tmp_path / "run").finding.rule == {"none": "deployment", "embedded": "chain"}[ledger]


def test_a_released_run_cannot_be_presented_as_format_2(tmp_path):
    summary_path = shutil.copytree(FORMAT_1 / "wide", tmp_path / "run") / "summary.json"
    summary_path.write_text(summary_path.read_text().replace('"format": 1', '"format": 2'))
    finding = dcm.audit(tmp_path / "run").finding
    assert (finding.file, finding.detail) == ("summary.json", "format is 2, but the evidence gives 1")


@pytest.mark.parametrize("name", ["wide", "fit"])
def test_a_released_run_reproduces(name):
    assert dcm.reproduce(FORMAT_1 / name, tolerance=1e-9).differences == []
