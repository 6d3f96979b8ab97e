import numpy as np
import pytest

import dcm
from tests.diffusion.file_fixtures import TABLE, generate_readings, load_file_scenario

DIFFICULT_CASES = {
    "censored rows first": (TABLE.sort_values("y"), {"lower": 0, "shuffle": False}),
    "90% censored": (TABLE, {"lower": 2.2}),
    "large offsets": (TABLE.assign(a=TABLE.a + 28_000, y=TABLE.y + 28_000), {}),
    "extreme units": (TABLE.assign(a=TABLE.a * 1e12, y=TABLE.y * 1e-12), {"lower": 0}),
    "outlier": (TABLE.assign(y=TABLE.y.mask(TABLE.index == 7, 30)), {"lower": 0}),
    "rare indicator": (TABLE.assign(b=1 * (TABLE.index % 200 == 3)), {}),
    "90% missing": (TABLE.assign(y=TABLE.y.where(TABLE.index % 10 == 0)), {"lower": 0}),
    "unequal nodes": (TABLE.assign(n=np.minimum(TABLE.index // 3, 4)), {"lower": 0, "node": "n"}),
    "many nodes": (generate_readings(3000).assign(n=np.arange(3000) % 150), {"lower": 0, "node": "n"}),
    "one node": (TABLE.assign(n="only"), {"lower": 0, "node": "n"}),
}


@pytest.mark.parametrize("case", DIFFICULT_CASES)
def test_difficult_data_converges_with_default_settings(case, tmp_path):
    table, data = DIFFICULT_CASES[case]
    assert dcm.run(load_file_scenario(tmp_path, table, **data)).summary["gap"] <= 0.02
