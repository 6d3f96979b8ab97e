"""Checks the sites whose private files the auditor has, and lists the others."""

from collections.abc import Mapping
from pathlib import Path

from dcm.consensus.round import RoundResult
from dcm.errors import InputError
from dcm.scenarios.site_files import (
    check_site_mapping,
    get_salt_path,
    prefix_site_errors,
    read_salt,
    read_site_file,
)
from dcm.storage.run_directory import EVIDENCE_FILE, attribute_violations
from dcm.workload.private_data import SiteCheck, SiteSources
from dcm.workload.scenario import Scenario

type SaltPaths = Mapping[str, str | Path]


class SiteAudit:
    """A site without an entry in `salts` has its salt in the directory beside `run_directory`."""

    def __init__(
        self, scenario: Scenario, run_directory: str | Path, data: SiteSources | None, salts: SaltPaths | None
    ) -> None:
        data, salts = {} if data is None else data, {} if salts is None else salts
        check_site_mapping(scenario, "data", data)
        check_site_mapping(scenario, "salts", salts)
        if sites_without_file := [site for site in salts if site not in data]:
            raise InputError(f"site {sites_without_file[0]} has a salt but no file: pass it with --data")
        self._scenario = scenario
        self._checks: dict[str, SiteCheck] = {}
        for site, source in data.items():
            salt_path = salts.get(site, get_salt_path(run_directory, site))
            with prefix_site_errors(site):
                if not isinstance(salt_path, str | Path):
                    raise InputError(f"expected the path of a salt file, not {type(salt_path).__name__}")
                if site not in salts and not Path(salt_path).exists():
                    raise InputError(f"there is no {salt_path}: pass the salt file with --salt {site}=FILE")
                salt = read_salt(salt_path)
            self._checks[site] = scenario.create_site_check(
                site, read_site_file(scenario, site, source, salt)
            )

    def check_round(self, round_result: RoundResult) -> None:
        """Call it with each verified round, in order."""
        for site, check in self._checks.items():
            with attribute_violations(EVIDENCE_FILE, round_result.record.round), prefix_site_errors(site):
                check.check_round(round_result)

    def list_unchecked_sites(self) -> list[str]:
        checks = self._checks
        return [
            site for site in self._scenario.masked_sites if not (site in checks and checks[site].is_checked)
        ]

    def describe_checked(self) -> list[str]:
        return [check.describe_outcome() for check in self._checks.values() if check.is_checked]

    def describe_unchecked(self) -> list[str]:
        sites = self.list_unchecked_sites()
        sentences = [self._checks[site].describe_outcome() for site in sites if site in self._checks]
        if sites_without_file := [site for site in sites if site not in self._checks]:
            advice = (
                "pass --data SITE=FILE --salt SITE=FILE"
                if self._scenario.private_sites
                else "they are synthetic"
            )
            sentences.append(f"The masked sums of the sites {', '.join(sites_without_file)}: {advice}.")
        return sentences
