"""Generates the file of a synthetic site."""

import hashlib

import numpy as np

from dcm.federated.settings import SiteDataSettings, SyntheticSettings
from dcm.messages.serialization import encode
from dcm.regression.terms import predict_latent
from dcm.storage.formatting import format_csv_line
from dcm.workload.private_data import DATA_FRAME_NAME, SiteFile

SITE_SHIFT = 0.5
"""The standard deviation of a site's mean of each input."""


def generate_site_file(
    data: SiteDataSettings, synthetic: SyntheticSettings, seed: int, site: str
) -> SiteFile:
    """The salt follows from the seed, as the rows do: it protects nothing."""
    salt = hashlib.sha256(encode(("synthetic site", seed, site))).digest()
    random = np.random.default_rng(list(salt))
    input_count = len(data.inputs)
    x = random.normal(random.normal(0, SITE_SHIFT, input_count), 1, (synthetic.rows, input_count))
    readings = predict_latent(data.expansion.build_regressors(x), np.array(synthetic.coefficients))
    readings = readings + random.normal(0, synthetic.sigma, synthetic.rows)
    header = format_csv_line([*data.inputs, data.target], str)
    lines = (",".join(map("{:.16e}".format, row)) for row in np.column_stack([x, readings]).tolist())
    return SiteFile(DATA_FRAME_NAME, header + "\n".join(lines).encode(), salt)
