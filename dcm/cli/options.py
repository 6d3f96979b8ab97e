"""The arguments and options that several commands share."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import dcm


def _load_plugins(files: list[Path] | None) -> list[Path] | None:
    for file in files or ():
        dcm.load_plugin(file)
    return files


ScenarioArgument = Annotated[str, typer.Argument(metavar="SCENARIO", help="A built-in name, or a TOML file.")]
OutputOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="A new run directory. [default: runs/NAME-N]")
]
KeystoreOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The keystore of the account that pays for gas.")
]
OverridesOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key: attacks.1.size=2.")
]
PluginsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE", help="Execute a Python file that defines rules.", callback=_load_plugins
    ),
]
StreamInputOption = Annotated[
    str | None,
    typer.Option("--input", metavar="FILE", help="A stream's samples as CSV. - is the standard input."),
]
SiteDataOption = Annotated[
    list[str] | None, typer.Option("--data", metavar="SITE=FILE", help="A site's private file.")
]
MinRowsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        help="The fewest censored, and uncensored, rows that a site contributes. [default: 5 per weight]",
    ),
]
ExplicitRpcOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The JSON-RPC URL of the run's chain, or `env` to read it from DCM_RPC.",
        callback=lambda url: os.environ.get("DCM_RPC", "") if url == "env" else url,
    ),
]


def check_decodable(option: str, value: str) -> None:
    """Python decodes the invalid bytes of an argument to surrogates, which no file can store."""
    try:
        value.encode()
    except UnicodeEncodeError:
        encoding = sys.getfilesystemencoding()
        raise dcm.InputError(f"{option} {value}: the value is not valid {encoding}") from None


def parse_overrides(assignments: Sequence[str] | None) -> dict[str, Any]:
    from dcm.scenarios.loading import parse_value

    parsed_assignments = [assignment.partition("=") for assignment in assignments or ()]
    for key, separator, _ in parsed_assignments:
        if not (key.strip() and separator):
            raise dcm.InputError(f"--set {key}: expected KEY=VALUE, as in --set seed=1")
    for assignment in assignments or ():
        check_decodable("--set", assignment)
    return {key.strip(): parse_value(value.strip()) for key, _, value in parsed_assignments}


def parse_site_files(option: str, assignments: Sequence[str] | None) -> dict[str, str]:
    """Parse the values of `--data` or `--salt`. A shell does not expand the ~ in SITE=~/FILE."""
    files: dict[str, str] = {}
    for assignment in assignments or ():
        site, _, path = assignment.partition("=")
        if not (site and path):
            raise dcm.InputError(f"{option} {assignment}: expected SITE=FILE")
        if site in files:
            raise dcm.InputError(f"{option}: {site} is named twice")
        files[site] = os.path.expanduser(path)  # noqa: PTH111 (Path raises for an unknown user)
    return files
