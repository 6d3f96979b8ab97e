"""The scenario of `kind = "federated"`. It is public, so it names no file and holds nothing from one."""

import logging
import re
from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Annotated, Any, ClassVar, Literal, Self, override

import numpy as np
from pydantic import Field, model_validator

from dcm.errors import InputError
from dcm.federated.attacks import AGGREGATOR_NAMES, AttackSettings
from dcm.federated.contribution import SiteData
from dcm.federated.disclosure import check_disclosure
from dcm.federated.settings import SiteDataSettings, SyntheticSettings
from dcm.federated.site_check import FileCheck
from dcm.federated.summary import FederatedSummary, parse_summary
from dcm.federated.verdict import build_fit_table, describe_verdict, has_fit
from dcm.numerics.normal_distribution import compute_logs
from dcm.regression.data_settings import get_shared_limits
from dcm.regression.fitted_model import Fit
from dcm.regression.table_rows import check_column_roles
from dcm.tables import normalize_name
from dcm.tables.data_frames import is_data_frame, serialize_data_frame
from dcm.tables.measurements import list_numeric_codes
from dcm.tables.targets import transform_values
from dcm.workload.private_data import LoadedSites, SiteFile
from dcm.workload.scenario import Scenario, check_nodes
from dcm.workload.summary import SummaryTable

MIN_SITES = 3
"""With two sites, each could subtract its own sums from the total."""
MAX_SITES = 200
MAX_SITE_NAME_BYTES = 31
"""The contract stores a name of this size in one word, and a record's commitments stay on the chain."""
MAX_SYNTHETIC_CELLS = 10_000_000

_logger = logging.getLogger("dcm")

_SITE_NAME_PATTERN = re.compile(r"\w[\w.-]*")
_RESERVED_NAME_PATTERN = re.compile(r"a\d+(\.\d+)?")


class FederatedScenario(Scenario):
    summary_type: ClassVar[type] = FederatedSummary

    kind: Literal["federated"]
    sites: Annotated[list[str], Field(max_length=MAX_SITES)]
    max_iterations: Annotated[int, Field(ge=1, le=500)] = 30
    max_idle_rounds: Annotated[int, Field(ge=0, le=100_000)] = 200
    data: SiteDataSettings
    synthetic: SyntheticSettings | None = None
    attacks: Annotated[list[AttackSettings], Field(max_length=MAX_SITES)] = Field(default_factory=list)

    @property
    @override
    def masked_sites(self) -> Sequence[str]:
        return self.sites

    @property
    @override
    def private_sites(self) -> Sequence[str]:
        return () if self.synthetic else self.sites

    @override
    def serialize_site_data(self, data: Any) -> bytes:
        if not is_data_frame(data):
            raise InputError(f"expected the path of a file or a pandas DataFrame, not {type(data).__name__}")
        return serialize_data_frame(data, self.data.model_dump(), self.data.levels or ())

    @override
    def load_site(self, site: str, file: SiteFile) -> SiteData:
        data = SiteData.read(self.data, site, file)
        check_disclosure(self.data, file, data.rows)
        if (outliers := data.diagnostics.outliers) and "outlier" not in (self.data.skip_checks or ()):
            line_numbers = [str(data.rows.line_numbers[outlier.rows[0]]) for outlier in outliers]
            _logger.warning(
                "site %s: %s has outliers of the site's own fit, in these lines: %s",
                site,
                file.name,
                shorten(", ".join(line_numbers), 100, placeholder=" ..."),
            )
        return data

    @override
    def check_sites(self, sites: LoadedSites) -> None:
        sites_by_moments: dict[tuple[int, ...], str] = {}
        for site, data in sites.items():
            assert isinstance(data, SiteData)
            if (first_site := sites_by_moments.setdefault(tuple(data.moment_entries), site)) != site:
                raise InputError(f"{first_site} and {site} have the same rows, which would count twice")

    @override
    def create_site_check(self, site: str, file: SiteFile) -> FileCheck:
        return FileCheck(self.data, site, file)

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        fields = parse_summary(summary)
        warnings = []
        if fields.get("verdict_code", "converged") != "converged":
            subject = "this model is" if has_fit(fields, self.data) else "there is"
            warnings.append(f"{subject} {describe_verdict(fields, self.data)}")
        if has_fit(fields, self.data) and (falsified_sites := self._list_falsified_sites()):
            warnings.append(
                f"this model is NOT reliable: the scenario falsifies the sums of {', '.join(falsified_sites)}"
            )
        return warnings

    @override
    def describe_summary(self, summary: Mapping[str, Any]) -> Mapping[str, str]:
        fields = parse_summary(summary)
        return {"verdict": describe_verdict(fields, self.data)} if "converged" in fields else {}

    @override
    def tabulate_summary(self, summary: Mapping[str, Any]) -> SummaryTable | None:
        fields = parse_summary(summary)
        return build_fit_table(fields, self.data, self.sites) if has_fit(fields, self.data) else None

    @override
    def create_fitted_model(self, summary: Mapping[str, Any]) -> Fit:
        if not has_fit(fields := parse_summary(summary), data := self.data):
            raise InputError(f"{self.origin} has no model: {describe_verdict(fields, data)}")
        limits = np.array(get_shared_limits(data))
        lower, upper = (transform_values(limits, compute_logs) if data.transform else limits).tolist()
        return Fit(
            inputs=data.inputs,
            coefficients=fields["coefficients"],
            sigma=fields["sigma"],
            lower=lower,
            upper=upper,
            expansion=data.expansion,
            warning="; ".join(self.get_result_warnings(summary)) or None,
            transform=data.transform,
            missing_codes=list_numeric_codes(data.missing),
            standard_errors=fields["standard_errors"],
            confidence_intervals=fields["confidence_intervals"],
            p_values=fields["p_values"],
        )

    def _list_falsified_sites(self) -> list[str]:
        return [site for attack in self.attacks if attack.kind == "false-data" for site in attack.nodes]

    @model_validator(mode="after")
    def _check_sites(self) -> Self:
        if len(self.sites) < MIN_SITES:
            raise InputError(
                f"sites: name at least {MIN_SITES}, since of two sites each could derive the other's sums"
            )
        for site in self.sites:
            if not _SITE_NAME_PATTERN.fullmatch(site) or len(site.encode()) > MAX_SITE_NAME_BYTES:
                raise InputError(
                    f"sites: {site!r:.60} must consist of letters, digits and _ . -, in at most "
                    f"{MAX_SITE_NAME_BYTES} bytes, and start with a letter or digit"
                )
            if _RESERVED_NAME_PATTERN.fullmatch(normalize_name(site)):
                raise InputError(f"sites: {site} has the form of an aggregator's name: rename it")
        normalized_names = list(map(normalize_name, self.sites))
        check_nodes("sites", normalized_names, normalized_names)
        self.check_network(AGGREGATOR_NAMES, self.sites)
        for number, attack in enumerate(self.attacks, 1):
            check_nodes(f"attacks.{number}.nodes", attack.nodes, [*AGGREGATOR_NAMES, *self.sites])
        for key in ("encoding", "sheet"):
            if isinstance(option := getattr(self.data, key), dict):
                check_nodes(f"data.{key}", option, self.sites)
        check_column_roles("data.inputs", self.data, self.data.inputs)
        return self

    @model_validator(mode="after")
    def _check_synthetic(self) -> Self:
        if not (synthetic := self.synthetic):
            return self
        data = self.data
        if data.levels or data.transform or len(data.named_columns) > len(data.inputs) + 1:
            raise InputError(
                "[synthetic] generates no levels, no log target, and no columns of limits or flags"
            )
        if len(synthetic.coefficients) != len(data.terms):
            raise InputError(
                f"synthetic.coefficients needs one for each of {', '.join(data.terms):.200}, "
                f"not {len(synthetic.coefficients)}"
            )
        if len(self.sites) * synthetic.rows * len(data.variables) > MAX_SYNTHETIC_CELLS:
            raise InputError(f"synthetic.rows: the sites exceed the limit of {MAX_SYNTHETIC_CELLS:,} cells")
        return self
