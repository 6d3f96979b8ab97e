"""The parser of expressions. Text is never executed: `_add_expression` lists all accepted syntax."""

import ast
import keyword
import re
import unicodedata
import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Literal, cast

from dcm.errors import InputError, describe_unknown_name
from dcm.znn.equation.complex_expressions import (
    COMPLEX_FUNCTIONS,
    ComplexNode,
    Value,
    add_complex_function,
    add_complex_operation,
    convert_to_complex,
    create_complex_constant,
)
from dcm.znn.equation.expression_graph import TIME_NODE, ExpressionEvaluator, ExpressionGraph
from dcm.znn.equation.operations import CONSTANTS, FUNCTIONS, OPERATORS, Operation
from dcm.znn.equation.time_series import format_entry_name

MAX_LENGTH = 4000
MAX_DEPTH = 200
MAX_TERMS = 1000

MatrixEntry = int | float | str
type MatrixRows = tuple[tuple[MatrixEntry, ...], ...]
type NumberType = Literal["real", "inferred", "complex"]
"""With `inferred`, all matrices are complex if any entry is."""

_BINARY_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
# Python's ^ has lower precedence than +, so it is replaced before parsing. The others occur in pasted text.
_OPERATOR_TRANSLATION = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*"})
# Python would ignore the text after a #, and parse ² as part of an identifier.
_FORBIDDEN_CHARACTER_PATTERN = re.compile(r"[^\w .,()*/+-]|[²³¹⁰⁴-⁹]")
_SYNTAX_HINT = "use numbers, t, + - * / ^, parentheses and functions such as sin(t)"
_DEFINE_HINT = "move subexpressions to [equation.define]"
_COMPLEX_MESSAGE = "complex numbers are supported only in the forms linear, inverse and sylvester"
_IMAGINARY_UNIT_HINT = "the imaginary unit is j, as in 2j or exp(j*t)"
_DEPTH_MESSAGE = f"the expression is nested more than {MAX_DEPTH} levels deep: {_DEFINE_HINT}"


# Validating a scenario and running it compile the same expressions, which can take seconds.
@lru_cache(maxsize=1)
def compile_matrices(
    matrices: tuple[tuple[str, MatrixRows], ...],
    terms: tuple[tuple[str, MatrixEntry], ...],
    number_type: NumberType = "real",
) -> ExpressionEvaluator:
    """Compile the named `matrices`, whose entries may refer to the named `terms`, into one evaluator."""
    with warnings.catch_warnings(action="ignore"):  # Python's parser warns about text such as "1if"
        parser = ExpressionParser(dict(terms), allow_complex=number_type != "real")
        values = {name: parser.parse_matrix(name, rows) for name, rows in matrices}
    is_complex = number_type == "complex" or parser.has_complex_entry()
    entry_nodes = {
        name: [_interleave_parts(parser.graph, row) if is_complex else cast(list[int], row) for row in rows]
        for name, rows in values.items()
    }
    return ExpressionEvaluator(parser.graph, entry_nodes, is_complex)


def _interleave_parts(graph: ExpressionGraph, row: Sequence[Value]) -> list[int]:
    entries = (convert_to_complex(graph, value) for value in row)
    return [part.node for entry in entries for part in (entry.real, entry.imag)]


class ExpressionParser:
    def __init__(
        self, terms: Mapping[str, MatrixEntry], variables: Sequence[str] = (), allow_complex: bool = False
    ) -> None:
        self.graph = ExpressionGraph()
        self._allow_complex = allow_complex
        self._nodes_by_name: dict[str, Value] = {"t": TIME_NODE}
        self._nodes_by_name |= {name: self.graph.add_constant(value) for name, value in CONSTANTS.items()}
        self._nodes_by_entry: dict[MatrixEntry, Value] = {}
        for variable in variables:
            self._nodes_by_name[self._check_new_name("variables", variable)] = self.graph.add_variable()
        with warnings.catch_warnings(action="ignore"):
            self._define_terms(terms)

    def parse_entry(self, location: str, entry: MatrixEntry) -> int:
        with warnings.catch_warnings(action="ignore"), _add_error_location(location, entry):
            node = self._add_expression(_parse_entry(entry))
        assert isinstance(node, int), "only parse_matrix supports allow_complex"
        return node

    def parse_matrix(self, matrix_name: str, rows: MatrixRows) -> list[list[Value]]:
        """Add the entries to the graph, and return the node of each."""
        for row_index, row in enumerate(rows):
            for column_index, entry in enumerate(row):
                if entry not in self._nodes_by_entry:
                    with _add_error_location(format_entry_name(matrix_name, row_index, column_index), entry):
                        self._nodes_by_entry[entry] = self._add_expression(_parse_entry(entry))
        return [[self._nodes_by_entry[entry] for entry in row] for row in rows]

    def has_complex_entry(self) -> bool:
        return any(isinstance(value, ComplexNode) for value in self._nodes_by_entry.values())

    def _check_new_name(self, table_key: str, key: str, pending_names: Container[str] = ()) -> str:
        """Return `key` as Python's parser normalizes identifiers."""
        name = unicodedata.normalize("NFKC", key)
        if not name.isidentifier() or _FORBIDDEN_CHARACTER_PATTERN.search(key):
            raise InputError(
                f"{table_key}: {key[:40]!r} is not a valid name: use a letter, then letters, digits or _"
            )
        if (
            name in self._nodes_by_name
            or name in FUNCTIONS
            or name in pending_names
            or keyword.iskeyword(name)
        ):
            raise InputError(f"{table_key}: the name {key!r} is reserved or already defined: choose another")
        return name

    def _define_terms(self, terms: Mapping[str, MatrixEntry]) -> None:
        if len(terms) > MAX_TERMS:
            raise InputError(f"define: {len(terms):,} terms exceed the limit of {MAX_TERMS:,}")
        trees: dict[str, ast.expr] = {}
        keys_by_name: dict[str, str] = {}
        for key, entry in terms.items():
            name = self._check_new_name("define", key, trees)
            with _add_error_location(f"define.{key}", entry):
                trees[name], keys_by_name[name] = _parse_entry(entry), key
        dependencies = {
            name: [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in trees]
            for name, tree in trees.items()
        }
        try:
            sorted_names = list(TopologicalSorter(dependencies).static_order())
        except CycleError as error:
            cycle = " uses ".join(reversed(error.args[1]))
            raise InputError(
                f"define has a circular dependency ({cycle}): express one of these terms directly in t"
            ) from None
        # Placeholders, so that errors can suggest any term. Each is replaced before its first use.
        self._nodes_by_name |= dict.fromkeys(sorted_names, TIME_NODE)
        for name in sorted_names:
            key = keys_by_name[name]
            with _add_error_location(f"define.{key}", terms[key]):
                self._nodes_by_name[name] = self._add_expression(trees[name])

    def _add_expression(self, tree: ast.expr, depth: int = 0) -> Value:
        if depth > MAX_DEPTH:
            raise InputError(_DEPTH_MESSAGE)
        match tree:
            case ast.BinOp(left, operator, right) if type(operator) in _BINARY_SYMBOLS:
                operands = self._add_expression(left, depth + 1), self._add_expression(right, depth + 1)
                return self._add_operation(OPERATORS[_BINARY_SYMBOLS[type(operator)]], *operands)
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return self.graph.add_constant(float(number) if abs(number) < 1e308 else float("inf"))
            case ast.Name(name) if name in self._nodes_by_name:
                return self._nodes_by_name[name]
            case ast.UnaryOp(ast.USub(), operand):
                return self._add_operation(OPERATORS["negate"], self._add_expression(operand, depth + 1))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._add_expression(operand, depth + 1)
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                operation = FUNCTIONS[name]
                if len(arguments) != operation.ufunc.nin:
                    expected = "one argument" if operation.ufunc.nin == 1 else "two arguments"
                    raise InputError(f"{name} takes {expected}, not {len(arguments)}")
                argument_nodes = [self._add_expression(argument, depth + 1) for argument in arguments]
                return self._add_operation(operation, *argument_nodes)
            case ast.Constant(complex() as number) if self._allow_complex:
                return create_complex_constant(self.graph, number)
            case ast.Name("j") if self._allow_complex:
                return create_complex_constant(self.graph, 1j)
            case ast.Call(ast.Name(name), arguments, []) if self._is_complex_function(name):
                if len(arguments) != 1:
                    raise InputError(f"{name} takes one argument, not {len(arguments)}")
                return add_complex_function(self.graph, name, self._add_expression(arguments[0], depth + 1))
        raise InputError(self._describe_unsupported_syntax(tree))

    def _add_operation(self, operation: Operation, *operands: Value) -> Value:
        if isinstance(operands[0], ComplexNode) or isinstance(operands[-1], ComplexNode):
            return add_complex_operation(self.graph, operation, *operands)
        return self.graph.add_operation(operation, *operands)  # type: ignore[arg-type]

    def _is_complex_function(self, name: str) -> bool:
        return self._allow_complex and name in COMPLEX_FUNCTIONS and name not in self._nodes_by_name

    def _describe_unsupported_syntax(self, tree: ast.expr) -> str:
        match tree:
            case ast.Name(name) if name in FUNCTIONS or self._is_complex_function(name):
                return f"{name} is a function: write {name}(...)"
            case ast.Name("i" | "I" | "J" as name) if self._allow_complex:
                return f"{describe_unknown_name('name', name, self._nodes_by_name)}; {_IMAGINARY_UNIT_HINT}"
            case ast.Name("j"):
                return f"{describe_unknown_name('name', 'j', self._nodes_by_name)}; {_COMPLEX_MESSAGE}"
            case ast.Name(name):
                return describe_unknown_name("name", name, self._nodes_by_name)
            case ast.Call(ast.Name(name)) if name not in self._nodes_by_name and name not in FUNCTIONS:
                return describe_unknown_name(
                    "function", name, [*FUNCTIONS, *filter(self._is_complex_function, COMPLEX_FUNCTIONS)]
                )
            case ast.Call(ast.Attribute(ast.Name(), name)) if name in FUNCTIONS or self._is_complex_function(
                name
            ):
                return f"write {name}(...) without a module prefix"
            case ast.Call(ast.Name() | ast.Constant() | ast.BinOp() | ast.Call(), _, []):
                return "a parenthesis follows a value: write * between them"
            case ast.Tuple([_, *_]):
                return "unexpected comma: write decimals with a point, and one expression per entry"
            case ast.Constant(complex()):
                return _COMPLEX_MESSAGE
        return f"the expression is not arithmetic: {_SYNTAX_HINT}"


def _parse_entry(entry: MatrixEntry) -> ast.expr:
    if not isinstance(entry, str):
        return ast.Constant(entry)
    if len(entry) > MAX_LENGTH:
        raise InputError(f"{len(entry):,} characters exceed the limit of {MAX_LENGTH:,}: {_DEFINE_HINT}")
    text = " ".join(entry.translate(_OPERATOR_TRANSLATION).split())
    if not text:
        raise InputError("the expression is empty: write 0 for a zero entry")
    if forbidden_character := _FORBIDDEN_CHARACTER_PATTERN.search(text):
        raise InputError(f"{forbidden_character[0]!r} is not allowed: {_SYNTAX_HINT}")
    try:
        return ast.parse(text, mode="eval").body
    except RecursionError, MemoryError:
        raise InputError(_DEPTH_MESSAGE) from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise InputError(_DEPTH_MESSAGE) from None
        if text.count("(") != text.count(")"):
            raise InputError("the parentheses are unbalanced") from None
        if re.search(r"\b[\d.]+i\b", text):
            raise InputError(f"invalid syntax: {_IMAGINARY_UNIT_HINT}") from None
        raise InputError("invalid syntax: write every operator explicitly, as in 2*sin(3*t)") from None


@contextmanager
def _add_error_location(location: str, entry: MatrixEntry) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if isinstance(entry, str):
            excerpt = f"{entry[:60]}..." if len(entry) > 60 else entry
            location += f" ({excerpt!r})"
        raise InputError(f"{location}: {error}") from None
