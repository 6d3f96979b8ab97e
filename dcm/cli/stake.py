"""The `dcm stake` commands."""

from typing import Annotated

import typer

import dcm
from dcm.cli.app import add_command_group
from dcm.cli.live import RpcOption
from dcm.cli.options import KeystoreOption
from dcm.cli.terminal import print_table

stake_app = add_command_group("stake", "Show a run's deposits, or recover your own.")

SourceArgument = Annotated[
    str, typer.Argument(metavar="ROSTER", help="roster.json, its directory, or the contract's address.")
]
KeyOption = Annotated[
    str,
    typer.Option(metavar="FILE", help="The worker's key file, or the digest that `dcm stake show` prints."),
]


@stake_app.command("show")
def show_stake(
    source: SourceArgument,
    key: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only the deposits for this key file or digest.")
    ] = None,
    rpc: RpcOption = None,
) -> None:
    """Show the run's terms and the state of each deposit."""
    stake = dcm.show_stake(source, key, rpc=rpc)
    if not stake.deposit:
        print("This run has no stake: workers join without a deposit.")
        return
    print_table(
        [
            ("deposit", f"{stake.deposit} wei"),
            ("fee", f"{stake.fee} wei"),
            ("exit delay", f"{stake.exit_delay} s"),
            ("deposits", str(len(stake.deposits))),
        ]
    )
    rows = [
        (
            *(deposit.worker or "-", deposit.status, str(deposit.refund)),
            *(str(deposit.unlock_time or "-"), deposit.account, deposit.key),
        )
        for deposit in stake.deposits
    ]
    if rows:
        print()
        print_table(rows, ("worker", "status", "refund (wei)", "unlock time", "account", "key"))


@stake_app.command("exit")
def request_exit(
    source: SourceArgument,
    key: KeyOption = "worker.key",
    rpc: RpcOption = None,
    keystore: KeystoreOption = None,
) -> None:
    """Leave the run for good, and start the delay after which the deposit can be withdrawn."""
    deposit = dcm.request_exit(source, key, rpc=rpc, keystore=keystore)
    unlock_time = "now" if deposit.status == "withdrawable" else str(deposit.unlock_time)
    print_table(
        [("refund", f"{deposit.refund} wei"), ("withdrawable", unlock_time), ("next", "dcm stake withdraw")]
    )


@stake_app.command("withdraw")
def withdraw_deposit(
    source: SourceArgument,
    key: KeyOption = "worker.key",
    rpc: RpcOption = None,
    keystore: KeystoreOption = None,
) -> None:
    """Return a deposit to the account that paid it, after the exit delay or the final record."""
    print_table([("refunded", f"{dcm.withdraw_deposit(source, key, rpc=rpc, keystore=keystore)} wei")])
