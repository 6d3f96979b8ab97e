"""The digest of the user code behind a sweep's rules. A sweep resumes only if this digest is unchanged.

It covers source text, and the values that the source refers to. Code whose loaded source is unknown is
represented by a random token instead, so that its digest matches only within the current process.
"""

import ast
import hashlib
import inspect
import linecache
import secrets
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dcm.registry import Rule
from dcm.scenarios.plugins import get_rule_plugin
from dcm.scenarios.user_source import (
    find_global_names,
    is_modified_since_startup,
    is_user_module,
    read_imported_sources,
)

_SCALAR_TYPES = (type(None), Number, str, bytes, range, PurePath, np.generic)
_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", ())  # new in Python 3.15

type _Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class CodeDigest(NamedTuple):
    hexdigest: str
    unverified_files: Sequence[str]
    """Files whose loaded source is unknown. If there are any, no other process computes this digest."""


def compute_code_digest(rules: Iterable[Rule]) -> CodeDigest:
    encoders = [_RuleEncoder(rule) for rule in rules]
    encodings = sorted({encoder.encode_rule() for encoder in encoders})
    unverified_files = sorted({file for encoder in encoders for file in encoder.unverified_files})
    return CodeDigest(hashlib.sha256(repr(encodings).encode()).hexdigest(), unverified_files)


@cache
def _get_process_token(key: CodeType | bytes) -> str:
    """Return a random token that is the same for equal keys within this process."""
    return secrets.token_hex(16)


class _RuleEncoder:
    """Encodes a rule and all user objects that it refers to as nested built-in values."""

    def __init__(self, rule: Rule) -> None:
        self.unverified_files: set[str] = set()
        self._rule = rule
        self._plugin = get_rule_plugin(rule)
        self._visited_files: set[Path] = set()
        # The entries keep the objects alive, so that no id is reused.
        self._visited_objects: dict[int, tuple[int, object]] = {}
        self._parse_source = cache(ast.parse)

    def encode_rule(self) -> str:
        plugin_parts = None
        if self._plugin:
            tree = self._parse_source(self._plugin.source)
            plugin_parts = self._plugin.source, self._encode_imports(tree, self._plugin.path)
        return repr([self._rule.name, plugin_parts, self._encode((self._rule.function, self._rule.traits))])

    def _encode(self, value: object) -> object:
        if isinstance(value, _SCALAR_TYPES):
            return value
        if isinstance(value, tuple):
            tuple_type = self._encode(type(value)) if type(value) is not tuple else None
            return tuple_type, [self._encode(item) for item in value]
        if isinstance(value, set | frozenset):  # iteration order differs between processes
            return [self._encode(item) for item in sorted(value, key=repr)]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
        if id(value) in self._visited_objects:
            return "reference", self._visited_objects[id(value)][0]
        self._visited_objects[id(value)] = len(self._visited_objects), value
        return self._encode(self._get_components(value))

    def _get_components(self, value: object) -> tuple[object, ...]:
        match value:
            case Mapping():
                return tuple(value.items())
            case list():
                return tuple(value)
            case np.ndarray():
                return (value.tolist(),)
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__func__, value.__self__
            case property():
                return value.fget, value.fset
            case cached_property():
                return (value.func,)
            case ModuleType() if is_user_module(value.__name__) and vars(value).get("__file__"):
                return value.__name__, self._encode_file(Path(vars(value)["__file__"]))
            case ModuleType():
                return (value.__name__,)
            case FunctionType() if is_user_module(value.__globals__.get("__name__")):
                closure = _get_closure_values(value)
                return self._get_code_components(value), value.__defaults__, value.__kwdefaults__, closure
            case type() if is_user_module(value.__module__):
                return value.__bases__, _get_class_members(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return (getattr(value, "__wrapped__", wrapped),)
        if is_user_module(type(value).__module__):
            return type(value), dict(_get_instance_attributes(value))
        return (getattr(value, "__name__", type(value).__name__),)

    def _get_code_components(self, function: FunctionType) -> tuple[object, ...]:
        code = function.__code__
        if not (definitions := self._find_definitions(function)):
            self.unverified_files.add(code.co_filename)
            return _get_process_token(code), _get_all_globals(function.__globals__)
        components: list[object] = []
        for definition in definitions:
            components += [
                ast.unparse(definition),
                self._encode_imports(definition, code.co_filename),
                _get_referenced_globals(definition, function.__globals__),
            ]
        if len(definitions) > 1:  # lambdas that start on the same line differ in their columns
            components.append([position[2:] for position in code.co_positions()])
        return tuple(components)

    def _find_definitions(self, function: FunctionType) -> list[_Definition]:
        """Return the syntax nodes that may define `function`, or none if its loaded source is unknown."""
        code = function.__code__
        try:
            tree = self._parse_source(self._read_loaded_source(function))
        except OSError, SyntaxError, ValueError:
            return []
        return [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
            and getattr(node, "name", "<lambda>") == code.co_name
            and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        ]

    def _read_loaded_source(self, function: FunctionType) -> str | bytes:
        file_name = function.__code__.co_filename
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        # Loading a plug-in again creates a new module, and the earlier one's functions may stay in use.
        is_current_module = getattr(module, "__dict__", None) is function.__globals__
        if self._plugin and self._plugin.path == file_name and is_current_module:
            return self._plugin.source
        if (file := Path(file_name)).is_file():
            return "" if is_modified_since_startup(file) else file.read_bytes()
        return "".join(linecache.getlines(file_name))  # notebooks register their cells here

    def _encode_imports(self, tree: ast.AST, file_name: str) -> list[object]:
        sources = read_imported_sources(tree, Path(file_name), _read_source)
        return [self._encode_source(file, source) for file, source in sources.items()]

    def _encode_file(self, file: Path) -> object:
        source, imports = _read_source(file), []
        with suppress(SyntaxError, ValueError):  # an extension module cannot be parsed
            imports = self._encode_imports(self._parse_source(source), str(file))
        return self._encode_source(file, source), imports

    def _encode_source(self, file: Path, source: bytes) -> object:
        if file in self._visited_files:
            return None
        self._visited_files.add(file)
        if is_modified_since_startup(file) and (module := _find_loaded_module(file)):
            self.unverified_files.add(str(file))
            return _get_process_token(source), self._encode(_get_all_globals(vars(module)))
        return hashlib.sha256(source).digest()


def _read_source(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _find_loaded_module(file: Path) -> ModuleType | None:
    for module in list(sys.modules.values()):
        if inspect.getattr_static(module, "__file__", None) == str(file):
            return module
    return None


def _get_global(namespace: Mapping[str, Any], name: str) -> object:
    """Resolve a lazy import, so that the digest does not depend on whether it has been used yet."""
    value: Any = namespace.get(name)
    if isinstance(value, _LAZY_IMPORT_TYPE):
        with suppress(ImportError):
            return value.resolve()
    return value


def _get_all_globals(namespace: Mapping[str, object]) -> dict[str, object]:
    return {name: _get_global(namespace, name) for name in list(namespace) if not name.startswith("__")}


def _get_closure_values(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not assigned yet
            values.append(cell.cell_contents)
    return values


def _get_class_members(user_class: type) -> dict[str, object]:
    """Return the attributes and methods of a class, with its fields in place of generated methods."""
    members: dict[str, object] = {}
    if is_dataclass(user_class):
        members["<fields>"] = [
            (field.name, field.default, field.default_factory) for field in fields(user_class)
        ]
    has_generated_methods = is_dataclass(user_class) or issubclass(user_class, tuple)
    for name, member in vars(user_class).items():
        if name.startswith("__"):
            if not callable(member) or name.startswith("__annotate"):
                continue
            code = getattr(inspect.unwrap(member), "__code__", None)
            if has_generated_methods and code and code.co_filename == "<string>":
                continue
        members[name] = member
    return members


def _get_instance_attributes(instance: object) -> Iterator[tuple[str, object]]:
    yield from getattr(instance, "__dict__", {}).items()
    for name, member in inspect.getmembers_static(type(instance), inspect.ismemberdescriptor):
        if not name.startswith("__"):  # a slot
            with suppress(AttributeError):
                yield name, member.__get__(instance)


def _get_referenced_globals(definition: _Definition, namespace: Mapping[str, object]) -> dict[str, object]:
    """Return the global variables that `definition` names, and the attributes it names of user modules."""
    try:
        global_names = set(find_global_names(ast.unparse(definition)))
    except SyntaxError:  # `nonlocal` is invalid without the enclosing function
        global_names = set(namespace)
    references: dict[str, object] = {}
    for node in reversed(list(ast.walk(definition))):  # children before their parents
        if isinstance(node, ast.Name) and node.id in global_names and node.id in namespace:
            references[node.id] = _get_global(namespace, node.id)
        elif isinstance(node, ast.Attribute):
            owner = references.get(ast.unparse(node.value))
            if isinstance(owner, ModuleType) and is_user_module(owner.__name__):
                references[ast.unparse(node)] = _get_global(vars(owner), node.attr)
    return references
