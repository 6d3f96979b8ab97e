"""Commands whose exit code 1 is a verdict: `audit`, `report` and `reproduce`. No error may produce it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from typing import Any, override

import typer
from typer.core import TyperCommand

from dcm.cli.errors import describe_error
from dcm.cli.exit_codes import ERROR, NEGATIVE_RESULT, SUCCESS
from dcm.cli.interrupts import call_on_interrupt, is_interrupted
from dcm.cli.process import guard_against_native_exit
from dcm.cli.terminal import print_error


class Verdict:
    """The state of one invocation. A command obtains it with `context.ensure_object(Verdict)`."""

    def __init__(self) -> None:
        self.is_negative = False
        """Set as soon as there is a finding, so that no later error changes the exit code."""
        self.is_json_pending = False
        self._output = sys.stdout

    def print_json(self, document: dict[str, Any]) -> None:
        """Print to the actual standard output, at most once."""
        if self.is_json_pending:
            text = json.dumps(document, indent=2)
            self.is_json_pending = False
            print(text, file=self._output, flush=True)

    def print_json_error(self, message: str) -> None:
        self.print_json(self.build_error_document(message))

    def build_error_document(self, message: str) -> dict[str, Any]:
        return {"sound": False if self.is_negative else None, "finding": None, "error": message}


class VerdictCommand(TyperCommand):
    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Plug-ins are executed here. `--json` applies even if the other arguments are invalid."""
        verdict = ctx.ensure_object(Verdict)
        has_json_option = any("--json" in parameter.opts for parameter in self.params)
        verdict.is_json_pending = has_json_option and "--json" in args and "--help" not in args
        native_error = json.dumps(verdict.build_error_document("a native library ended the process"))
        guard_against_native_exit(native_error if verdict.is_json_pending else None)
        with _convert_errors(verdict, typer.Exit, typer.TyperException):
            try:
                return super().parse_args(ctx, args)
            except typer.TyperException as error:
                verdict.print_json_error(error.format_message())
                raise

    @override
    def invoke(self, ctx: Any) -> Any:
        verdict = ctx.ensure_object(Verdict)
        with _convert_errors(verdict):
            super().invoke(ctx)
        raise typer.Exit(NEGATIVE_RESULT if verdict.is_negative else SUCCESS)


@contextmanager
def _convert_errors(verdict: Verdict, *propagated_types: type[BaseException]) -> Iterator[None]:
    # Whatever a plug-in prints must not corrupt the JSON.
    redirection = redirect_stdout(sys.stderr) if verdict.is_json_pending else nullcontext()
    try:
        with call_on_interrupt(lambda: verdict.print_json_error("interrupted")), redirection:
            yield
    except BaseException as error:
        if is_interrupted() or isinstance(error, propagated_types):
            raise
        with suppress(MemoryError):
            message = describe_error(error)
            verdict.print_json_error(message)
            print_error(message)
        raise typer.Exit(NEGATIVE_RESULT if verdict.is_negative else ERROR) from None
