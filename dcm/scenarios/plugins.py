"""Users' own rules. A plug-in is a Python file, and it is executed only when its path is given."""

import hashlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import NamedTuple

from dcm.errors import InputError
from dcm.registry import Rule
from dcm.scenarios.user_source import record_loaded_sources
from dcm.settings import SettingsModel

EXPORTED_RULES_FILE = "rules.py"
"""The plug-in that a run or sweep directory gets for the rules of a notebook or of the main script."""


class Plugin(NamedTuple):
    """A file as it was when it was executed."""

    path: str
    source: bytes


_plugins_by_module: dict[str, Plugin] = {}


def load_plugin(file: str | Path) -> None:
    """Execute a Python file, so that scenarios can name the rules that it registers."""
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"the plug-in {file} is not a file")
    install_plugin(Plugin(str(path), path.read_bytes()))


def install_plugin(plugin: Plugin) -> None:
    """Execute a plug-in's source. Its file need not exist on this machine."""
    module_name = f"dcm_plugin_{hashlib.sha256(bytes(Path(plugin.path))).hexdigest()[:16]}"
    module = sys.modules[module_name] = module_from_spec(ModuleSpec(module_name, None, origin=plugin.path))
    module.__file__, _plugins_by_module[module_name] = plugin.path, plugin
    try:
        # Not an import, which would leave a __pycache__ in what may be a run directory.
        with record_loaded_sources():
            exec(compile(plugin.source, plugin.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # its exit status could be mistaken for an audit's
        message = describe_plugin_error(error) or f"{plugin.path}: {type(error).__name__}: {error}"
        raise InputError(message) from error


def describe_plugin_error(error: BaseException) -> str | None:
    """`error` with the innermost plug-in line of its traceback, or None if there is no such line."""
    paths = {plugin.path for plugin in _plugins_by_module.values()}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
    if not frames:
        return None
    return f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: {type(error).__name__}: {error}"


def get_rule_plugin(rule: Rule) -> Plugin | None:
    """None for a built-in rule, and for one that the calling program defines or imports itself."""
    return _plugins_by_module.get(rule.module_name)


def require_plugins(rules: Iterable[Rule]) -> list[Plugin]:
    """The plug-ins that another process needs for `rules`, as they were loaded here."""
    plugins = []
    for rule in rules:
        if not (plugin := get_rule_plugin(rule)):
            raise InputError(
                f"the rule {rule.name!r} can't be sent to other processes: put it in a file of its own, "
                "and load that with --plugin or dcm.load_plugin"
            )
        plugins.append(plugin)
    return list(dict.fromkeys(plugins))


def get_plugin_files(scenario: SettingsModel) -> dict[str, str]:
    """The file name of each rule in `scenario` that is not built in, by the rule's name."""
    return {rule.name: _get_plugin_file(rule) for rule in get_user_rules(scenario)}


def _get_plugin_file(rule: Rule) -> str:
    if rule.module_name == "__main__":
        return EXPORTED_RULES_FILE
    return Path(getattr(sys.modules.get(rule.module_name), "__file__", None) or "interactive").name


@contextmanager
def explain_missing_plugins(plugin_files: object) -> Iterator[None]:
    """If a stored scenario fails to load, name the plug-ins that its directory lists."""
    try:
        yield
    except InputError as error:
        if not (isinstance(plugin_files, dict) and plugin_files):
            raise
        listing = ", ".join(
            f"{rule!r:.60} from {file!r:.100}" for rule, file in list(plugin_files.items())[:20]
        )
        advice = "read that code, and then pass it with --plugin FILE"
        raise InputError(f"the run needs the plug-in {listing}: {advice} ({error})") from None


def get_user_rules(scenario: SettingsModel) -> list[Rule]:
    return [rule for rule in iterate_rules(scenario) if not rule.is_builtin]


def iterate_rules(value: object) -> Iterator[Rule]:
    """Yield every rule that a scenario, or a part of one, names."""
    if isinstance(value, SettingsModel):
        yield from value.get_rules()
        for _, field_value in value:
            yield from iterate_rules(field_value)
    elif isinstance(value, list) and value and isinstance(value[0], SettingsModel):
        for item in value:
            yield from iterate_rules(item)
