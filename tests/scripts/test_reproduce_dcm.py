import pytest
import reproduce_dcm


def test_the_quick_comparison_gives_the_reference_errors_and_the_failed_claims(tmp_path):
    reproduce_dcm.main(["--quick", "--out", str(tmp_path / "out")])
    _, defaults, assumed = (tmp_path / "out/tables.md").read_text(encoding="utf-8").split("### ")

    def parse_mae_row(text):
        line = next(line for line in text.splitlines() if line.startswith("| MAE, steady"))
        return [float(cell) / 100 for cell in line.split("|")[2:-1]]

    assert parse_mae_row(defaults) == pytest.approx(
        [4.8887e-3, 9.6682e-3, 1.0868e-1, 9.1474e-3, 7.2196e-3], rel=0.01
    )
    assert parse_mae_row(assumed)[::4] == pytest.approx([1.6e-2, 3.6e-2], rel=0.02)
    assert (defaults.count("**fails**"), assumed.count("**fails**")) == (1, 3)
    assert "Nothing was signed" in assumed
    assert "DCM" in (tmp_path / "out/comparison.svg").read_text(encoding="utf-8")


def test_an_existing_directory_is_rejected(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        reproduce_dcm.main(["--out", str(tmp_path)])
    assert "name another directory" in capsys.readouterr().err
