"""Writes the rules that a notebook or the main script defines as a plug-in, which others can audit with.

The plug-in has each rule's definition unchanged, because the run commits to that text. Before it come the
imports, functions, classes and current values of the constants that the definition refers to. The
directory may be published, so a dict has only the entries that are read, and a container must hold no text.
"""

import ast
import builtins
import inspect
import linecache
import logging
import math
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from dcm import registry
from dcm.registry import Rule
from dcm.scenarios.plugins import EXPORTED_RULES_FILE
from dcm.scenarios.user_source import find_global_names, is_user_module, read_definition

MAX_ARRAY_SIZE = 100_000

_HEADER = '"""The rules that a notebook or a script defined, with the values that they had at the start."""'

logger = logging.getLogger(__name__)


class _ExportError(Exception):
    """The reason why a rule cannot be written as source code."""


def export_main_rules(rules: Iterable[Rule], staging_directory: Path, path: Path, command: str) -> None:
    """Write the plug-in into `staging_directory`, which becomes `path`, and log how `dcm COMMAND` uses it."""
    if not (main_rules := {id(rule): rule for rule in rules if rule.module_name == "__main__"}.values()):
        return
    names, plugin_path = ", ".join(repr(rule.name) for rule in main_rules), path / EXPORTED_RULES_FILE
    command_line = shlex.join(["dcm", command, str(path), "--plugin", str(plugin_path)])
    writer = _PluginWriter()
    try:
        for rule in main_rules:
            writer.add_rule(rule)
    except _ExportError as error:
        advice = (
            f"It could not be exported, because {error}. Copy each definition unchanged into {plugin_path}, "
            "with the imports and values that it uses."
        )
    else:
        (staging_directory / EXPORTED_RULES_FILE).write_bytes(writer.format_source().encode())
        advice = f"It was exported to {plugin_path}: distribute that file with the directory."
        if writer.copied_names:
            advice += f" It publishes these definitions and values: {', '.join(writer.copied_names)}."
        if writer.user_modules:
            advice += f" It imports {', '.join(writer.user_modules)}, which must be on the PYTHONPATH."
    logger.warning("This program defines the code of %s. %s Others run: %s", names, advice, command_line)


class _PluginWriter:
    def __init__(self) -> None:
        self.user_modules: list[str] = []
        """The imported modules that are not installed packages."""
        self.copied_names: dict[str, None] = {}
        """The variables, dict entries, functions and classes that the rules refer to, in order."""
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._values: dict[str, object] = {}
        self._definitions: dict[int, ast.stmt] = {}
        """By the id of the function or class."""

    def format_source(self) -> str:
        return "\n\n\n".join([f"{_HEADER}\n\n" + "\n".join(sorted(self._imports)), *self._statements]) + "\n"

    def add_rule(self, rule: Rule) -> None:
        registry_name = next(
            name
            for name, rules in vars(registry).items()
            if isinstance(rules, registry.RuleRegistry) and rule.name in rules and rules[rule.name] is rule
        )
        if not isinstance(rule.function, FunctionType):
            raise _ExportError(f"the rule {rule.name!r} is not a function")
        statement = self._add_definition(rule.function)
        registrations = self._find_registrations(statement)
        # A name that a loop computes would have the loop variable's last value in the plug-in.
        for call in registrations:
            if isinstance(call, ast.Call) and call.args and not isinstance(call.args[0], ast.Constant):
                raise _ExportError(f"the name of the rule {rule.name!r} is not a string literal")
        if not registrations:
            if not (name := _get_defined_name(statement)):
                raise _ExportError(f"the rule {rule.name!r} is a lambda that another function registers")
            self._add_global("dcm", sys.modules["dcm"])
            traits = "".join(
                f", {key}={self._format_literal(key, item)}" for key, item in rule.traits.items()
            )
            self._statements.append(f"dcm.{registry_name}({rule.name!r}{traits})({name})")

    def _find_registrations(self, statement: ast.stmt) -> list[ast.expr]:
        """Return the decorators or calls in `statement` that name a registry, such as `dcm.model(...)`."""
        expressions = getattr(statement, "decorator_list", None) or [getattr(statement, "value", None)]
        registrations = []
        for expression in filter(None, expressions):
            innermost_call = callee = expression
            while isinstance(callee, ast.Call):
                innermost_call, callee = callee, callee.func
            if isinstance(self._resolve_name(callee), registry.RuleRegistry):
                registrations.append(innermost_call)
        return registrations

    def _resolve_name(self, node: ast.AST) -> object:
        """Return the global, or the attribute of a module, that `node` names."""
        if isinstance(node, ast.Attribute):
            owner = self._resolve_name(node.value)
            return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
        return self._values.get(node.id) if isinstance(node, ast.Name) else None

    def _add_definition(self, definition: Any) -> ast.stmt:
        """Add the source of a function or class after that of its dependencies, and return its syntax."""
        if id(definition) in self._definitions:
            return self._definitions[id(definition)]
        try:
            source, namespace = _read_with_namespace(definition)
            (statement,) = ast.parse(source).body
            global_names = find_global_names(source)
        except OSError, TypeError, SyntaxError, ValueError:
            raise _ExportError(f"the source of {definition.__name__} is not available") from None
        if not (isinstance(statement, ast.Expr) or _get_defined_name(statement)):
            raise _ExportError(f"a lambda is part of a larger statement, {source.strip():.60}")
        self._definitions[id(definition)] = statement
        for name in global_names:
            if name in namespace:
                self._add_global(name, namespace[name], _find_literal_keys(statement, name))
            elif not hasattr(builtins, name):
                raise _ExportError(f"{name}, which {definition.__name__} uses, is not a global variable")
        for node in ast.walk(statement):
            module = self._resolve_name(node) if isinstance(node, ast.Attribute) else None
            if isinstance(module, ModuleType) and module.__name__ == ast.unparse(node):
                self._imports.add(f"import {module.__name__}")  # its package may not import it
        self._statements.append(source.rstrip("\n"))
        return statement

    def _add_global(self, name: str, value: Any, keys: Sequence[object] | None = None) -> None:
        """If `value` is a dict, `keys` selects its entries."""
        is_new = name not in self._values
        if self._values.setdefault(name, value) is not value:
            raise _ExportError(f"{name} has different values in different functions")
        if type(value) is dict and keys is not None:
            if is_new:
                self._statements.append(f"{name} = {{}}")
            for key in filter(value.__contains__, keys):
                self._add_constant(f"{name}[{key!r}]", value[key])
        elif is_new or type(value) is dict:
            self._add_object(name, value)

    def _add_constant(self, target: str, value: object) -> None:
        if target not in self.copied_names:
            self.copied_names[target] = None
            self._statements.append(f"{target} = {self._format_literal(target, value)}")

    def _add_object(self, name: str, value: Any) -> None:
        definition = inspect.unwrap(value) if callable(value) else value
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}" + ("" if name == value.__name__ else f" as {name}"))
            if is_user_module(value.__name__):
                self.user_modules.append(value.__name__)
        elif isinstance(value, registry.RuleRegistry):
            registry_name = next(key for key, item in vars(registry).items() if item is value)
            self._imports.add(f"from dcm import {registry_name} as {name}")
        elif isinstance(definition, FunctionType | type) and is_user_module(definition.__module__):
            statement = self._add_definition(definition)
            is_decorated = bool(getattr(statement, "decorator_list", None))
            defined_name = _get_defined_name(statement)
            if not defined_name or not (definition is value or is_decorated):
                raise _ExportError(f"{name} is the result of a call")
            self.copied_names[name] = None
            if defined_name != name:
                self._statements.append(f"{name} = {defined_name}")
        elif location := _find_import_location(value):
            module_name, attribute = location
            alias = "" if name == attribute else f" as {name}"
            self._imports.add(f"from {module_name} import {attribute}{alias}")
        else:
            self._add_constant(name, value)

    def _format_literal(self, name: str, value: object) -> str:
        return repr(value) if type(value) in (str, bytes) else self._format_value(name, value)

    def _format_value(self, name: str, value: Any) -> str:
        """Return an expression with exactly this value, in which only the keys of a dict are text."""

        def format_items(items: Iterable[object]) -> str:
            return "".join(f"{self._format_value(name, item)}, " for item in items)

        value_type = type(value)
        if value_type is float and not math.isfinite(value):
            return f'float("{value}")'
        if value_type is complex:
            return f"complex({format_items((value.real, value.imag))[:-2]})"
        if value is None or value_type in (bool, int, float, range):
            return repr(value)
        if value_type in (str, bytes):
            raise _ExportError(f"{name} contains text, which may be confidential")
        if value_type is tuple:
            return f"({format_items(value)})"
        if value_type is list:
            return f"[{format_items(value)[:-2]}]"
        if value_type in (set, frozenset):
            return f"{value_type.__name__}([{format_items(sorted(value, key=repr))[:-2]}])"
        if value_type is dict:
            entries = (
                f"{self._format_literal(name, key)}: {self._format_value(name, item)}"
                for key, item in value.items()
            )
            return f"{{{', '.join(entries)}}}"
        is_numpy_value = value_type is np.ndarray or isinstance(value, np.generic)
        if is_numpy_value and value.dtype.char in "?bBhHiIlLqQefdFD" and value.size <= MAX_ARRAY_SIZE:
            self._add_global("numpy", np)
            array = f"numpy.array({self._format_value(name, value.tolist())}, {value.dtype.name!r})"
            return f"{array}.reshape({value.shape})" if value_type is np.ndarray else f"{array}[()]"
        raise _ExportError(
            f"{name} holds a {value_type.__name__}, but only literals and numeric arrays of up to "
            f"{MAX_ARRAY_SIZE:,} entries can be written"
        )


def _read_with_namespace(definition: Any) -> tuple[str, Mapping[str, object]]:
    """Return the source of a function or class, and the variables that it can refer to."""
    if isinstance(definition, FunctionType):
        cells = zip(definition.__code__.co_freevars, definition.__closure__ or (), strict=True)
        closure = {name: cell.cell_contents for name, cell in cells}
        return read_definition(definition), definition.__globals__ | closure
    # inspect finds no class in a notebook, whose module has no file. A method's code names the cell.
    namespace = vars(sys.modules[definition.__module__])
    for member in vars(definition).values():
        is_method = isinstance(member, FunctionType) and member.__globals__ is namespace
        if is_method and (lines := linecache.getlines(member.__code__.co_filename)):
            return "".join(inspect.getblock(lines[definition.__firstlineno__ - 1 :])), namespace
    return read_definition(definition), namespace


def _find_literal_keys(statement: ast.stmt, name: str) -> list[object] | None:
    """Return each key in `name[key]` and `name.get(key)`, or None if `name` has another use."""
    keys: list[object] = []
    use_count = 0
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=identifier) if identifier == name:
                use_count += 1
            case ast.Subscript(ast.Name(identifier), ast.Constant(key)) | ast.Call(
                ast.Attribute(ast.Name(identifier), "get"), [ast.Constant(key), *_]
            ) if identifier == name:
                keys.append(key)
    return keys if len(keys) == use_count else None


def _get_defined_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return None


def _find_import_location(value: object) -> tuple[str, str] | None:
    """Return the module and the name from which a library's function, class or type alias is imported."""
    if not callable(value):
        return None
    # The ufuncs of scipy, and the constrained types of pydantic, do not name the module that exports them.
    for module_name in (getattr(value, "__module__", None), "scipy.special", "pydantic.types"):
        if module_name in sys.modules and not is_user_module(module_name):
            for name, member in vars(sys.modules[module_name]).items():
                if member is value:
                    return module_name, name
    return None
