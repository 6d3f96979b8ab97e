"""The parts of a page's shell commands that come from an untrusted directory."""

import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath

from dcm.plotting.text_formatting import format_text
from dcm.runs.stored_run import StoredRun
from dcm.scenarios.plugins import get_plugin_files

MAX_FILE_NAME_LENGTH = 255


def format_run_options(run: StoredRun) -> str:
    """Return the options that a command needs to open `run`, each after a space."""
    # The stored name is the one under which the author distributes the file. Only rules that the scenario
    # uses are looked up, so a summary cannot add a file to the command.
    stored_names = run.summary.get("plugins")
    file_names = []
    for rule_name, loaded_name in get_plugin_files(run.scenario).items():
        stored_name = stored_names.get(rule_name) if isinstance(stored_names, dict) else None
        file_names.append(stored_name if isinstance(stored_name, str) else loaded_name)
    rpc_option = " --rpc URL" if run.genesis_config.ledger == "rpc" else ""
    return rpc_option + format_plugin_options(file_names)


def format_plugin_options(file_names: Iterable[str]) -> str:
    """Return " --plugin FILE" for each distinct file, shell-quoted and without a directory."""
    base_names = (format_text(PurePosixPath(name).name, MAX_FILE_NAME_LENGTH) for name in file_names)
    return "".join(f" --plugin {shlex.quote(name)}" for name in dict.fromkeys(base_names))
