"""Loads a validated Scenario from a name, a file or a dict. Loading runs no code from any of them."""

import os
import re
import stat
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dcm.errors import InputError, describe_unknown_name
from dcm.scenarios.builtins import builtins, read_builtin
from dcm.scenarios.dotted_keys import expand_wildcards, get_dotted_value, set_dotted_value
from dcm.scenarios.kinds import get_scenario_class
from dcm.scenarios.variants import select_variant
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.workload.scenario import Scenario

MAX_SCENARIO_BYTES = 32 * 2**20
MAX_DATA_BYTES = 2**30
MAX_DEPTH = 32

_RESERVED_FILE_NAMES = {"rounds.csv", "nodes.csv", "results.csv"}
_SAFE_FILE_NAME = re.compile(r"\w[\w .+-]{0,99}\.(csv|tsv|txt|dat)", re.IGNORECASE)
_SAFE_URDF_NAME = re.compile(r"\w[\w .+-]{0,99}\.(urdf|xml|xacro)", re.IGNORECASE)
_WORKBOOK_NAME = re.compile(r"\w[\w .+-]{0,94}\.(xlsx|xlsm|xls|ods)", re.IGNORECASE)
_STRING_OR_COMMENT = re.compile(
    r'""".*?(?:"""|\Z)|\'\'\'.*?(?:\'\'\'|\Z)|"(?:[^"\\\n]|\\.)*+"?|\'[^\'\n]*+\'?|#[^\n]*+', re.DOTALL
)
_DEEP_KEY = re.compile(rf"(?:\.[^.,=\n]*+){{{MAX_DEPTH}}}")

type ScenarioSource = str | Path | Mapping[str, Any] | Scenario


def load(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario of a built-in name, a TOML file, a dict of the same shape, or another Scenario.

    `overrides` maps dotted keys to values, with list positions from 1: {"attacks.1.size": 2}.
    The key "variant" selects one of the scenario's `[[variants]]`.
    """
    if isinstance(source, Scenario) and not overrides:
        return source
    return build_scenario(*read_source(source), overrides)


def read_source(source: ScenarioSource) -> tuple[dict[str, Any], str, Callable[[str], bytes]]:
    """The arguments of `build_scenario`: the raw table, its origin, and the reader of its data files."""
    files: Mapping[str, bytes] = {}
    base_directory = Path()
    if isinstance(source, Scenario):
        origin, table, files = source.origin, source.table, source.files
    elif isinstance(source, Mapping):
        origin, table = "scenario", dict(source)
    else:
        origin, path = str(source), Path(source)
        if isinstance(source, str) and source in builtins():
            content = read_builtin(source)
        elif not os.path.lexists(path) and not path.suffix and len(path.parts) == 1:
            raise InputError(
                f"no file, and an {describe_unknown_name('built-in scenario', origin, builtins())}"
            )
        else:
            content, base_directory = read_file(path, MAX_SCENARIO_BYTES), path.parent
        table = {"name": path.stem[:200], **parse_toml(content, origin)}
    return table, origin, lambda name: files.get(name) or read_file(base_directory / name, MAX_DATA_BYTES)


def read_file(path: Path, max_bytes: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a file")
        if status.st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from None


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    try:
        text = content.decode("utf-8-sig")
        # tomllib takes quadratic time and memory in the number of parts of a key.
        if _DEEP_KEY.search(_STRING_OR_COMMENT.sub("", text)):
            raise RecursionError
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{origin} is not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{origin} is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise InputError(f"{origin} is not valid TOML: {error}") from None


def parse_value(text: str) -> Any:
    """The value after KEY= on the command line: TOML, or else an unquoted string."""
    with suppress(InputError):
        if list(table := parse_toml(f"value = {text}".encode(errors="replace"), "")) == ["value"]:
            return table["value"]
    return text


def build_scenario(
    table: Mapping[str, Any],
    origin: str,
    read_data_file: Callable[[str], bytes],
    overrides: Mapping[str, Any] | None = None,
    *,
    stored_format: int = CURRENT_FORMAT,
) -> Scenario:
    """Validate `table`, with the data files that it names."""
    try:
        table = _copy_as_toml(table)
        scenario_class = get_scenario_class((overrides or {}).get("kind", table.get("kind")))
        scenario_class.expand_defaults(table)
        _apply_overrides(table, overrides or {}, scenario_class)
        inline_files = scenario_class.extract_inline_data(table)
        files = _collect_data_files(
            table, scenario_class.file_keys, lambda name: inline_files.get(name) or read_data_file(name)
        )
        return scenario_class.model_validate(
            {key: value for key, value in table.items() if key != "variants"},
            context={"files": files, "origin": origin, "table": table, "stored_format": stored_format},
        )
    except ValidationError as error:
        raise InputError(f"{origin}: {_describe_validation_error(error)}") from None
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _apply_overrides(
    table: dict[str, Any], overrides: Mapping[str, Any], scenario_class: type[Scenario]
) -> None:
    """An obsolete key is removed, unless the same variant or `overrides` sets it: validation rejects that."""
    assignments = select_variant(table, overrides)
    for key, value in assignments:
        replaced_keys = scenario_class.list_replaced_keys(table, key, value)
        set_dotted_value(table, key, _copy_as_toml(value))
        for replaced_key in replaced_keys:
            if replaced_key not in (overrides if key in overrides else dict(assignments)):
                set_dotted_value(table, replaced_key, None)


def _copy_as_toml(value: Any, depth: int = 0) -> Any:
    """A deep copy in which mappings, sequences, numpy scalars and paths have TOML's types."""
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        return {key: _copy_as_toml(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_copy_as_toml(item, depth + 1) for item in value]
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return str(value) if isinstance(value, Path) else value


def _collect_data_files(
    table: dict[str, Any], file_keys: tuple[str, ...], read_data_file: Callable[[str], bytes]
) -> dict[str, bytes]:
    """Read the data files, and replace their paths in `table` by their names in a run directory."""
    files: dict[str, bytes] = {}
    contents_by_path: dict[str, bytes] = {}
    for key in expand_wildcards(table, file_keys):
        if isinstance(path := get_dotted_value(table, key), str):
            if not path or "\0" in path:
                raise InputError(f"{key} does not name a file")
            if path not in contents_by_path:
                contents_by_path[path] = read_data_file(path)
            content = contents_by_path[path]
            name = _choose_file_name(key, Path(path).name, content, files)
            files[name] = content
            set_dotted_value(table, key, name)
    return files


def _choose_file_name(key: str, name: str, content: bytes, files: Mapping[str, bytes]) -> str:
    """Keep `name` if it is safe and unused. The keys of several arms may share one URDF."""
    is_urdf = key.endswith(".urdf")
    if _WORKBOOK_NAME.fullmatch(name) and not is_urdf:
        name += ".csv"  # the published copy is CSV
    elif not (_SAFE_URDF_NAME if is_urdf else _SAFE_FILE_NAME).fullmatch(name):
        name = ""
    if is_urdf and files.get(name) == content:
        return name
    used_names = {"", *_RESERVED_FILE_NAMES, *map(str.lower, files)}
    fallback_name = key if is_urdf else f"{key}.csv"
    candidates = chain([name, fallback_name], (f"{number}-{fallback_name}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate.lower() not in used_names)


def _describe_validation_error(validation_error: ValidationError) -> str:
    error = validation_error.errors(include_url=False)[0]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    value = error["input"]
    if error["type"] == "missing":
        return f"{key} is missing"
    if error["type"] == "list_type" and isinstance(value, dict):
        return f"{key} is a list of tables: write [[{key}]] above each"
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] == "too_long":
        context = error["ctx"]
        message = f"{context['actual_length']} entries exceed the limit of {context['max_length']}"
    else:
        is_printable = isinstance(value, bool | float | str) or (
            isinstance(value, int) and abs(value) < 10**30
        )
        value_text = repr(value)[:60] if is_printable else f"this {type(value).__name__}"
        expected = "Input should be a table" if error["type"] == "model_type" else error["msg"]
        message = f"{expected[0].lower()}{expected[1:]}, not {value_text}"
    return f"{key}: {message}" if key else message
