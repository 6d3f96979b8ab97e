"""Reads the private files of a scenario's sites, and creates, stores and reads their salts."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from dcm.errors import InputError, describe_unknown_name
from dcm.scenarios.loading import MAX_DATA_BYTES, read_file
from dcm.workload.private_data import (
    DATA_FRAME_NAME,
    SALT_SIZE,
    LoadedSite,
    LoadedSites,
    SiteFile,
    SiteSources,
)
from dcm.workload.scenario import Scenario

_MAX_SALT_FILE_BYTES = 2**20


def load_site(
    scenario: Scenario, site: str, source: Any, salt: bytes, min_rows: int | None = None
) -> LoadedSite:
    """Parse and check a site's file or DataFrame. Raises InputError if the site must not use it."""
    if min_rows is not None and (type(min_rows) is not int or min_rows < 0):
        raise InputError(f"min_rows must be an integer of at least 0, not {min_rows!r:.60}")
    file = read_site_file(scenario, site, source, salt)._replace(min_rows=min_rows)
    with prefix_site_errors(site):
        return scenario.load_site(site, file)


def read_site_file(scenario: Scenario, site: str, source: Any, salt: bytes) -> SiteFile:
    check_site_names(scenario, [site])
    with prefix_site_errors(site):
        if isinstance(source, str | os.PathLike):
            return SiteFile(os.fspath(source), read_file(Path(source), MAX_DATA_BYTES), salt)
        return SiteFile(DATA_FRAME_NAME, scenario.serialize_site_data(source), salt)


@contextmanager
def prefix_site_errors(site: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"site {site}: {error}") from None


def load_all_sites(scenario: Scenario, data: SiteSources | None, min_rows: int | None = None) -> LoadedSites:
    """Load every site of a run on one machine, each with a new random salt."""
    data = {} if data is None else data
    check_site_mapping(scenario, "data", data)
    if min_rows is not None and not scenario.private_sites:
        raise InputError(f"{scenario.origin} has no sites with private files, so min_rows does not apply")
    if missing_sites := [site for site in scenario.private_sites if site not in data]:
        raise InputError(
            f"{scenario.origin}: no file for {', '.join(missing_sites)}: give each site's file to "
            f"`dcm run` or `dcm up`, as in --data {missing_sites[0]}=FILE, or to dcm.run as `data`"
        )
    sites = {
        site: load_site(scenario, site, data[site], secrets.token_bytes(SALT_SIZE), min_rows)
        for site in scenario.private_sites
    }
    scenario.check_sites(sites)
    return sites


def check_site_mapping(scenario: Scenario, argument_name: str, files: object) -> None:
    if not isinstance(files, Mapping):
        raise InputError(f"{argument_name} must map site names to files, and not be a {type(files).__name__}")
    check_site_names(scenario, files)


def check_site_names(scenario: Scenario, names: Iterable[str]) -> None:
    for name in names:
        if not scenario.private_sites:
            raise InputError(
                f'{scenario.origin} has no sites with private files: --data needs kind = "federated", '
                "without [synthetic]"
            )
        if name not in scenario.private_sites:
            raise InputError(describe_unknown_name("site", str(name), scenario.private_sites))


def get_salt_directory(run_directory: str | Path) -> Path:
    """Return the sibling of a run directory that holds the salts of a run on one machine."""
    path = Path(run_directory)
    return Path(f"{path.resolve() if path.name in ('', '..') else path}.salts")


def get_salt_path(run_directory: str | Path, site: str) -> Path:
    return get_salt_directory(run_directory) / f"{site}.salt"


def save_salts(run_directory: str | Path, sites: LoadedSites) -> None:
    """Write each site's salt. The salts of an earlier run of that name move to DIR.salts.1, and so on."""
    if not sites:
        return
    directory = get_salt_directory(run_directory)
    try:
        if os.path.lexists(directory):
            backups = (Path(f"{directory}.{number}") for number in count(1))
            directory.rename(next(path for path in backups if not os.path.lexists(path)))
        directory.mkdir(mode=0o700)
    except OSError as error:
        raise InputError(f"{directory} can't be written: {error.strerror}") from None
    for name, site in sites.items():
        write_salt(get_salt_path(run_directory, name), site.file.salt)


def write_salt(path: Path, salt: bytes) -> None:
    """Create a file that only its owner can read, with the salt in hexadecimal."""
    try:
        with open(
            path, "x", encoding="ascii", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.write(f"{salt.hex()}\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}") from None


def read_salt(path: str | Path) -> bytes:
    content = read_file(Path(path), _MAX_SALT_FILE_BYTES)
    try:
        salt = bytes.fromhex(content.decode("utf-8-sig"))
    except ValueError:
        salt = b""
    if len(salt) != SALT_SIZE:
        raise InputError(f"{path} is not a salt file, which has {2 * SALT_SIZE} hexadecimal digits")
    return salt
