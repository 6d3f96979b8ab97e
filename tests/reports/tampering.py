"""Makes a run directory fail its audit in a chosen round."""

from pathlib import Path

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "runs" / "formats" / "1"


def scale_error(directory, round_number, factor):
    path = directory / "rounds.csv"
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    column = header.index("error")
    rows[round_number][column] = repr(float(rows[round_number][column]) * factor)
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
