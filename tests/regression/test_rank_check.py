import pytest

import dcm
from tests.diffusion.file_fixtures import SMALL_TABLE as TABLE
from tests.diffusion.file_fixtures import load_file_scenario


@pytest.mark.parametrize(
    ("table", "data", "message"),
    [
        (TABLE, {"lower": 100}, "every value of y is censored"),
        (TABLE[:3], {}, "at least 4 complete, uncensored rows, and there are 3"),
        (TABLE.assign(c=TABLE.a - 3 * TABLE.b), {}, "c is collinear with a, b"),
        (TABLE.assign(c=7), {}, "c is constant"),
        (TABLE.assign(c=0), {}, "c is constant"),
        (TABLE.assign(a=TABLE.a + 1e9), {}, "a varies too little for its magnitude"),
        (TABLE.assign(y=2 * TABLE.a), {}, "y is an exact linear function of a,"),
        (TABLE.assign(c=1 * (TABLE.y < 0)), {"lower": 0}, "in the uncensored rows, c is constant"),
    ],
)
def test_rows_that_determine_no_fit_are_rejected(table, data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_scenario(tmp_path, table, **data)
