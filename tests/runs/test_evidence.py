import json
from compression import zstd

import pytest

import dcm
from dcm.errors import ProtocolViolation
from dcm.runs.evidence import EvidenceReader
from dcm.storage.frame_log import FrameWriter

SIZE = 22


def test_a_large_solution_is_stored_few_times_and_stays_off_the_chain(tmp_path):
    P = [[f"{50 * (i == j)} + sin({i + 1}*t + {j})" for j in range(SIZE)] for i in range(SIZE)]
    equation = {"form": "inverse", "P": P}
    dcm.run({"kind": "znn", "rounds": 8, "signature": "ed25519", "equation": equation}, tmp_path / "run")
    assert (tmp_path / "run/evidence/rounds.bin").stat().st_size / 8 < 15 * 8 * SIZE**2
    assert json.loads((tmp_path / "run/summary.json").read_text())["gas"] / 8 < 30_000
    assert dcm.audit(tmp_path / "run").complete


@pytest.mark.parametrize(
    "frame",
    [
        zstd.compress(bytes(1001)),
        zstd.compress(bytes(9))[:-1],
        zstd.compress(bytes(9)) + b"\0",
        zstd.compress(b"")[:4] + b"\xff" * 20,
    ],
    ids=["too large", "truncated", "trailing byte", "corrupt"],
)
def test_an_invalid_compressed_entry_is_a_violation(frame, tmp_path):
    with (tmp_path / "rounds.bin").open("x+b", buffering=0) as file:
        FrameWriter(file).append(frame)
        with pytest.raises(ProtocolViolation, match="compressed"):
            list(EvidenceReader(file, max_frame_size=1000).read_frames())
