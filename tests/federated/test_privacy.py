"""One search for rows, in everything that a federated fit and a diffusion fit store and send."""

import re

import numpy as np
import pandas as pd
import pytest

import dcm
from dcm.diffusion.protocol.node import EstimateMessage
from dcm.federated.masking import ENTRY_SIZE, add_payload, decode_fixed
from dcm.messages.envelope import EnvelopeCodec, MessageKind
from dcm.messages.serialization import decode
from tests.federated.fixtures import SIGNED, create_scenario, generate_sites, write_sites

FRAMES = generate_sites(row_count=30)
ROWS = pd.concat(FRAMES.values(), ignore_index=True)
ON_CHAIN = SIGNED | {"ledger": "embedded"}


@pytest.fixture
def sent_messages(monkeypatch):
    messages, create_envelope = [], EnvelopeCodec._create_envelope

    def record_message(codec, message, key):
        messages.append(message)
        return create_envelope(codec, message, key)

    monkeypatch.setattr(EnvelopeCodec, "_create_envelope", record_message)
    return messages


@np.errstate(all="ignore")
def find_rows_in_numbers(numbers):
    """Return the rows whose x occurs itself, or as the ratio of two consecutive numbers."""
    candidates = np.sort(np.concatenate([numbers, numbers[1:] / numbers[:-1], [-np.inf, np.inf]]))
    lower, upper = (np.searchsorted(candidates, ROWS.x + margin) for margin in (-1e-12, 1e-12))
    return set(ROWS.index[lower < upper])


def find_rows_in_bytes(content):
    """Read `content` as text, and as floats at every alignment."""
    sequences = [np.array(list(map(float, re.findall(rb"-?\d+\.\d+", content))))]
    for offset in range(min(8, len(content))):
        sequences.append(np.frombuffer(content, "<f8", (len(content) - offset) // 8, offset))
    return find_rows_in_numbers(np.concatenate(sequences))


def read_directory(directory):
    return b"".join(path.read_bytes() for path in sorted(directory.rglob("*")) if path.is_file())


def test_a_federated_fit_stores_and_sends_no_row_and_nothing_of_a_single_site(tmp_path, sent_messages):
    files, scenario = write_sites(FRAMES, tmp_path), create_scenario(settings=ON_CHAIN)
    dcm.run(scenario, tmp_path / "run", data=files, min_rows=0)
    dcm.init_consortium(scenario, tmp_path / "consortium")
    assert (tmp_path / "run/ledger/blocks.bin").exists()
    public_content = read_directory(tmp_path / "run") + (tmp_path / "consortium/roster.json").read_bytes()
    public_content += b"".join(message.payload for message in sent_messages)
    assert find_rows_in_bytes(public_content) == set()

    for site, path in files.items():
        salt = (tmp_path / f"run.salts/{site}.salt").read_text().strip()
        for secret in (salt.encode(), bytes.fromhex(salt), path.name.encode(), str(tmp_path).encode()):
            assert secret not in public_content
        _, *payloads = (message.payload for message in sent_messages if message.sender == site)
        entries = [add_payload([0] * (len(payload) // ENTRY_SIZE), payload) for payload in payloads]
        assert len(entries) >= 5
        assert (
            find_rows_in_numbers(np.array([decode_fixed(entry) for sums in entries for entry in sums]))
            == set()
        )
        # A mask that is absent or used twice would leave a small entry, or two that share their high bits.
        high_bits = [0, -1, *(entry >> 460 for sums in entries for entry in sums)]
        assert len(set(high_bits)) == len(high_bits)


def test_the_same_search_finds_the_rows_of_a_tobit_newton_fit(tmp_path, sent_messages):
    data = {"file": ROWS, "target": "y", "lower": 0, "passes": 1}
    scenario = {"kind": "diffusion", "data": data, "topology": {"nodes": 3}, "signed_rounds": 6, **SIGNED}
    dcm.run(scenario | {"ledger": "none"}, tmp_path / "run")
    assert find_rows_in_bytes(read_directory(tmp_path / "run")) == set(ROWS.index)

    estimates = {
        (message.round, message.sender): decode(message.payload, EstimateMessage).message
        for message in sent_messages
        if message.kind is MessageKind.ESTIMATE
    }
    assert find_rows_in_bytes(b"".join(estimates.values())) >= {0, 1, 2}
    # A message is the mean of the last round's messages, discounted, plus the outer product of one row.
    states = np.array([np.frombuffer(estimates[key]) for key in sorted(estimates)]).reshape(6, 3, -1)
    discounts = np.arange(1, 6)[:, None, None] / np.arange(2, 7)[:, None, None]
    increments = states[1:] - discounts * states[:-1].mean(axis=1, keepdims=True)
    assert find_rows_in_numbers(increments.ravel()) == set(range(3, 18))


def test_each_run_has_new_salts_and_keeps_those_of_an_earlier_run(tmp_path):
    for number in range(2):
        dcm.run(create_scenario(), tmp_path / "run", data=FRAMES, min_rows=0)
        (tmp_path / "run").rename(tmp_path / f"moved-{number}")
    paths = list(tmp_path.glob("run.salts*/*.salt"))
    assert len({path.read_text() for path in paths}) == 6
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
