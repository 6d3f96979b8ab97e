"""`dcm feed`: the source of a live stream."""

from pathlib import Path
from typing import Annotated

import typer

import dcm
from dcm.cli.app import app
from dcm.cli.exit_codes import NEGATIVE_RESULT
from dcm.cli.live import OverflowOption, RosterArgument, RpcOption, StateOption, VolatileOption
from dcm.cli.options import PluginsOption
from dcm.cli.result_lines import print_results
from dcm.cli.terminal import print_error


@app.command("feed")
def feed_stream(
    roster_path: RosterArgument,
    key: Annotated[Path, typer.Option(metavar="FILE", help="The private key of the source, s1.")],
    input_file: Annotated[
        str, typer.Option("--input", metavar="FILE", help="The samples as CSV. - is the standard input.")
    ] = "-",
    overflow: OverflowOption = "block",
    rpc: RpcOption = None,
    state: StateOption = None,
    volatile: VolatileOption = False,
    plugins: PluginsOption = None,
) -> None:
    """Sign each row of the input as a sample, and print each verified result as a line of JSON."""
    try:
        with print_results() as (print_result, is_stop_requested):
            dcm.feed(
                roster_path,
                key,
                input_file,
                print_result,
                overflow=overflow,
                rpc=rpc,
                state=state,
                volatile=volatile,
                is_ordered_to_stop=is_stop_requested,
            )
    except dcm.StreamEnded as error:
        print_error(str(error))
        raise typer.Exit(NEGATIVE_RESULT) from None
