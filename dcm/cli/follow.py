"""The `dcm follow` command."""

import sys
from typing import Annotated

import typer

import dcm
from dcm.cli.app import app
from dcm.cli.exit_codes import NEGATIVE_RESULT
from dcm.cli.live import RpcOption
from dcm.cli.stake import SourceArgument
from dcm.cli.streams import is_output_lost
from dcm.cli.terminal import print_error


@app.command("follow")
def follow_results(
    source: SourceArgument,
    rpc: RpcOption = None,
    from_round: Annotated[int, typer.Option(metavar="K", min=0, help="The first round to print.")] = 0,
) -> None:
    """Print one JSON line for each round that the chain records, until the final one. It needs no key."""
    try:
        for result in dcm.follow_results(source, rpc=rpc, from_round=from_round):
            print(result.to_json())
            if is_output_lost(sys.stdout):
                break
    except dcm.StreamEnded as error:
        print_error(str(error))
        raise typer.Exit(NEGATIVE_RESULT) from None
