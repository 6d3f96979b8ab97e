import json
from pathlib import Path

import pytest

from dcm.reports.run_page import build_run_page
from dcm.runs import summary as summary_module
from tests.support.runs import run_signed

FORMAT_1_FIT = Path(__file__).parents[1] / "runs" / "formats" / "1" / "fit"


@pytest.fixture
def seal_fields(monkeypatch):
    """Make runs write and seal extra summary fields, as a dishonest aggregator could."""

    def patch_serializer(**fields):
        serialize = summary_module._serialize
        monkeypatch.setattr(
            summary_module, "_serialize", lambda summary: serialize(fields | summary | fields)
        )

    return patch_serializer


def test_schema_selects_the_tiles_and_the_keys_of_each_table(attacked_run):
    page = build_run_page(attacked_run.path)
    assert (page.tiles["rounds"], page.tiles["mean error"]) == ("30", f"{attacked_run.summary['mae']:.3g}")
    summary_keys, identity_keys = (
        {row[0] for row in table.rows} for table in (page.tables[0], page.appendices[1])
    )
    assert {"status", "mae", "gas"} <= summary_keys - identity_keys
    assert {"run", "head", "contract", "sealed_by"} <= identity_keys - summary_keys
    assert not {"format", "files", "seal"} & (summary_keys | identity_keys)


def test_stored_sentences_are_replaced_or_labelled_as_not_audited(seal_fields, tmp_path):
    seal_fields(unsigned="nothing", verdict="converged")
    scenario = {"kind": "diffusion", "topology": {"shape": "ring", "nodes": 4}}
    run_signed(scenario, tmp_path / "run", rounds=6, signed_rounds=2, trials=1, ledger="none")
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["unsigned"] == "nothing"
    page = build_run_page(tmp_path / "run")
    assert page.banner.status == "sound"
    assert "rounds 2 to 5 of trial 1" in page.banner.paragraphs[1]
    rows = dict(page.tables[0].rows)
    assert (rows["unsigned"], rows["verdict (not audited)"]) == ("rounds 2 to 5 of trial 1", "converged")
    assert "verdict" not in rows


def test_fit_table_replaces_its_keys_and_derives_its_note():
    stored_summary = json.loads((FORMAT_1_FIT / "summary.json").read_text())
    page = build_run_page(FORMAT_1_FIT)
    (fit_table,) = page.leading_tables
    assert [row[0] for row in fit_table.rows] == [*stored_summary["coefficients"], "sigma"]
    assert fit_table.note.startswith("converged" if stored_summary["converged"] else "NOT")
    listed_names = {row[0] for row in page.tables[0].rows} | {table.title for table in page.tables}
    assert not {"coefficients", "sigma", "batch", "verdict"} & listed_names
