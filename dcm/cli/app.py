"""The `dcm` program, and the exit code of each type of error."""

import sys
from typing import Annotated, Any, override

import typer
from typer.core import TyperGroup

import dcm
from dcm.cli.errors import (
    describe_error,
    describe_expected_error,
    describe_plugin_error,
    is_environment_error,
)
from dcm.cli.exit_codes import ERROR, NEGATIVE_RESULT
from dcm.cli.interrupts import is_interrupted
from dcm.cli.terminal import print_error
from dcm.cli.verdicts import VerdictCommand


class _CommandGroup(TyperGroup):
    @override
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SystemExit as error:  # a plug-in's exit code must not be mistaken for the command's
            if message := describe_plugin_error(error):
                raise dcm.InputError(message) from None
            raise
        except Exception as error:
            command = self.commands.get(ctx.invoked_subcommand)
            can_stop_run = command is not None and not isinstance(command, VerdictCommand)
            if is_interrupted() or not (can_stop_run and is_environment_error(error)):
                raise
            print_error(describe_error(error))
            raise typer.Exit(NEGATIVE_RESULT) from None


app = typer.Typer(
    cls=_CommandGroup,
    help="Distributed computation that nobody has to trust.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def add_command_group(name: str, description: str) -> typer.Typer:
    group = typer.Typer(help=description, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dcm {dcm.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def run_app() -> None:
    try:
        app(prog_name="dcm")
    except Exception as error:
        if is_interrupted() or not (message := describe_expected_error(error)):
            raise
        print_error(message)
        sys.exit(ERROR)
