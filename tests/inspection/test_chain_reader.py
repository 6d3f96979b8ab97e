"""`dcm.show` of a contract address. A run's embedded chain replaces the JSON-RPC connection."""

import json
from pathlib import Path

import pytest

import dcm
from chain.embedded import EmbeddedChain

FORMAT_1_RUN = Path(__file__).parents[1] / "runs" / "formats" / "1" / "joins"
RPC_URL = "http://chain.invalid"


@pytest.fixture(params=["format 1", "current format"])
def run_directory(request, join_run, monkeypatch):
    directory = FORMAT_1_RUN if request.param == "format 1" else join_run.path
    chain = EmbeddedChain.reopen(directory / "ledger")
    monkeypatch.setattr("dcm.runs.chain_endpoints.connect_chain", lambda url: chain)
    return directory


@pytest.mark.parametrize("query", [{}, {"round": 2}, {"node": "w1.2"}, {"node": "a2"}], ids=str)
def test_contract_gives_the_same_rows_as_the_run_directory(run_directory, query):
    address = json.loads((run_directory / "summary.json").read_text())["contract"]
    chain_tables, directory_tables = dcm.show(address, rpc=RPC_URL, **query), dcm.show(run_directory, **query)
    assert len(chain_tables) == (2 if "round" in query else 1)
    for chain_table, directory_table in zip(chain_tables, directory_tables, strict=False):
        assert set() < set(chain_table.rows) <= set(directory_table.rows)


@pytest.mark.usefixtures("run_directory")
def test_address_without_a_contract_raises_input_error():
    with pytest.raises(dcm.InputError, match="the chain has no Ledger at 0x1111"):
        dcm.show("0x" + "11" * 20, rpc=RPC_URL)


def test_address_without_rpc_raises_input_error():
    with pytest.raises(dcm.InputError, match="pass the URL of its chain with --rpc"):
        dcm.show("0x" + "11" * 20)
