"""Digests of the source of users' rules. A run commits to them, and its audit accepts no other code.

They depend on neither paths, line endings nor the Python version, so that another machine computes the same.
"""

import ast
import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from dcm.errors import InputError
from dcm.messages.serialization import Digest, WireStruct
from dcm.registry import Rule
from dcm.scenarios.plugins import get_rule_plugin, get_user_rules
from dcm.scenarios.user_source import read_definition, read_imported_sources, read_loaded_source
from dcm.workload.scenario import Scenario

Scope = Literal["file", "function", "none"]
"""What a digest covers.

file: the file that registers the rule, and all that it imports, except installed packages.
function: only the rule's own definition, for one in a notebook or in the script that started the run.
none: nothing, because Python has no source for the rule.
"""


class RuleDigest(WireStruct, frozen=True):
    rule_name: Annotated[str, msgspec.Meta(max_length=1000)]
    scope: Scope
    digest: Digest


def compute_rule_digests(scenario: Scenario) -> tuple[RuleDigest, ...]:
    return tuple(_compute_digest(rule, _select_scope(rule)) for rule in _list_distinct_rules(scenario))


def check_rule_digests(scenario: Scenario, committed_digests: Sequence[RuleDigest]) -> None:
    """Raises InputError unless the loaded rules have the source that the run committed to."""
    rules = _list_distinct_rules(scenario)
    if [rule.name for rule in rules] != [committed.rule_name for committed in committed_digests]:
        raise InputError(f"{scenario.origin}: its plug-in rules are not those that the run committed to")
    for rule, committed in zip(rules, committed_digests, strict=True):
        if (digest := _compute_digest(rule, committed.scope).digest) != committed.digest:
            raise InputError(
                f"the rule {rule.name!r} in {_get_source_file(rule) or 'this program'} is not the code "
                f"that the run was made with: its digest is {digest.hex()[:16]}, not "
                f"{committed.digest.hex()[:16]}. Get the original plug-in, with the files that it imports"
            )


def describe_uncommitted_code(committed_digests: Sequence[RuleDigest]) -> list[str]:
    """For the audit: a sentence for each rule whose digest does not cover its whole file."""
    templates = {
        "function": "The constants and functions that the rule {!r} uses: only its definition is hashed.",
        "none": "That the rule {!r} is the code that ran: its source was not available to the run.",
    }
    return [
        templates[committed.scope].format(committed.rule_name)
        for committed in committed_digests
        if committed.scope in templates
    ]


def _list_distinct_rules(scenario: Scenario) -> list[Rule]:
    return list({id(rule): rule for rule in get_user_rules(scenario)}.values())


def _get_source_file(rule: Rule) -> Path | None:
    file_name = getattr(sys.modules.get(rule.module_name), "__file__", None)
    return Path(file_name) if file_name else None


def _select_scope(rule: Rule) -> Scope:
    if rule.module_name != "__main__" and _read_sources(rule, "file"):
        return "file"
    return "function" if _read_sources(rule, "function") else "none"


def _compute_digest(rule: Rule, scope: Scope) -> RuleDigest:
    digest = hashlib.sha256()
    for source in _read_sources(rule, scope):
        digest.update(hashlib.sha256(b"\n".join(source.splitlines())).digest())
    return RuleDigest(rule.name, scope, digest.digest())


def _read_sources(rule: Rule, scope: Scope) -> list[bytes]:
    """Empty if the source is not available."""
    with suppress(OSError, TypeError):
        if scope == "function":
            return [read_definition(rule.function).encode()]
        if scope == "file" and (file := _get_source_file(rule)):
            plugin = get_rule_plugin(rule)
            return _read_with_imports(file, plugin.source if plugin else read_loaded_source(file))
    return []


def _read_with_imports(file: Path, source: bytes) -> list[bytes]:
    with suppress(SyntaxError, ValueError):  # an extension module has no imports to follow
        return [source, *read_imported_sources(ast.parse(source), file, read_loaded_source).values()]
    return [source]
