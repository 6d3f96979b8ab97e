"""The commands that export and verify the proof of one round."""

import json
from pathlib import Path
from typing import Annotated

import typer

import dcm
from dcm.cli.app import add_command_group
from dcm.cli.options import ExplicitRpcOption, PluginsOption
from dcm.cli.terminal import escape_unprintable, print_table
from dcm.cli.verdicts import Verdict, VerdictCommand

proof_app = add_command_group("proof", "Prove one round's result without the run directory.")


@proof_app.command("export")
def export_proof(
    run_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    round_number: Annotated[int, typer.Option("--round", metavar="K", help="The round, counted from 0.")],
    output_file: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new file.")],
    plugins: PluginsOption = None,
) -> None:
    """Write a round's record with its certificate."""
    size = len(dcm.export_proof(run_directory, round_number, output_file))
    print(f"wrote {escape_unprintable(str(output_file))} ({size:,} bytes)")


@proof_app.command("verify", cls=VerdictCommand)
def verify_proof(
    context: typer.Context,
    proof_file: Annotated[Path, typer.Argument(metavar="FILE", help="An exported proof.")],
    genesis: Annotated[
        str | None, typer.Option(metavar="HEX", help="The run's genesis, from its summary.json.")
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="ROSTER", help="The run's deployed roster.json.")
    ] = None,
    rpc: ExplicitRpcOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Check a proof, and print the round's solution. Exit 0: valid. 1: invalid."""
    verdict = context.ensure_object(Verdict)
    try:
        proven = dcm.verify_proof(proof_file, genesis=genesis, roster=roster, rpc=rpc)
    except dcm.InvalidProof as error:
        verdict.is_negative = True
        if as_json:
            verdict.print_json({"sound": False, "finding": str(error)})
        else:
            print(f"FAILED: {escape_unprintable(str(error))}")
        return
    from dcm.messages.complex_parts import name_parts  # numpy would slow down the start of every command

    fields = dict(vars(proven))
    matrices = {**name_parts("solution", fields.pop("solution")), "weights": proven.weights}
    arrays = {name: matrix.tolist() for name, matrix in matrices.items()}
    not_checked = ["The arithmetic, and whether the run later stopped: dcm audit checks those."]
    if rpc is None:
        not_checked.append("That no signer had been replaced: compare with the chain, with --rpc.")
    if as_json:
        verdict.print_json({"sound": True, **fields, **arrays, "not_checked": not_checked})
        return
    print(f"round {proven.round} is certified by {', '.join(proven.signers)}")
    ending = f"{proven.stream_ending}: the record repeats the last solution"
    print_table(
        [
            ("digest", proven.digest),
            *([("stream ending", ending)] if proven.stream_ending else []),
            *((name, json.dumps(values)) for name, values in arrays.items()),
            *(("not checked", note) for note in not_checked),
        ]
    )
