"""The commands of a live consortium."""

import select
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import dcm
from dcm.cli.app import add_command_group, app
from dcm.cli.commands import handle_stopped_run, prepare_run, print_scenario_files, print_summary
from dcm.cli.options import (
    KeystoreOption,
    MinRowsOption,
    OutputOption,
    OverridesOption,
    PluginsOption,
    ScenarioArgument,
    SiteDataOption,
    StreamInputOption,
    parse_overrides,
    parse_site_files,
)
from dcm.cli.progress import show_progress
from dcm.cli.result_lines import print_results
from dcm.cli.terminal import escape_unprintable, print_table

consortium_app = add_command_group("consortium", "Set up a consortium that spans hosts.")

RosterArgument = Annotated[
    Path, typer.Argument(metavar="ROSTER", help="roster.json, or the directory that contains it.")
]
RpcOption = Annotated[
    str | None, typer.Option(metavar="URL", envvar="DCM_RPC", help="The chain's JSON-RPC URL.")
]
PaceOption = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="The minimum round duration. [default: the period; 0 in a stream]"),
]
TickOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="The retransmission interval; timeouts are a few ticks. [default: 0.2]"
    ),
]
StateOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The node's persistent state. [default: KEY.state]")
]
VolatileOption = Annotated[
    bool, typer.Option("--volatile", help="Skip fsync. Never restart the node after a power failure.")
]
OverflowOption = Annotated[
    Literal["block", "latest"],
    typer.Option(help="If rows arrive faster than rounds: submit all of them, or only the newest."),
]


def _parse_node_values(option: str, assignments: Sequence[str] | None) -> dict[str, str]:
    values = {}
    for assignment in assignments or ():
        node_name, separator, value = assignment.rpartition("=")
        if not separator:
            raise dcm.InputError(f"{option} {assignment}: expected NODE=VALUE")
        values[node_name] = value
    return values


def _monitor_standard_input() -> Callable[[], bool]:
    """Return a function that tells whether the input has closed, without a system call for each message."""
    is_closed = threading.Event()

    def wait_for_input() -> None:
        select.select([sys.stdin], [], [])
        is_closed.set()

    threading.Thread(target=wait_for_input, name="dcm-stdin", daemon=True).start()
    return is_closed.is_set


@consortium_app.command("init")
def init_consortium(
    scenario_source: ScenarioArgument,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new directory for roster.json and keys/.")
    ],
    assignments: OverridesOption = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=HOST:PORT", help="The address of a node. [default: loopback]"),
    ] = None,
    public_key: Annotated[
        list[str] | None, typer.Option(metavar="NODE=HEX", help="A public key that a node's owner generated.")
    ] = None,
    pace: PaceOption = None,
    tick: TickOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Write the public roster and each node's private key."""
    scenario = dcm.load(scenario_source, parse_overrides(assignments))
    print_scenario_files("the roster", scenario)
    roster_path = dcm.init_consortium(
        scenario,
        output_directory,
        endpoints=_parse_node_values("--endpoint", endpoint),
        public_keys=_parse_node_values("--public-key", public_key),
        pace=pace,
        tick=tick,
    )
    print_table(
        [("public", str(roster_path)), ("private", str(output_directory / "keys")), ("next", "dcm deploy")]
    )


@consortium_app.command("key")
def generate_key(
    file: Annotated[Path, typer.Argument(help="The key file.")],
    scheme: Annotated[
        str, typer.Option(help="ethereum for an aggregator or a source; for a worker, dsa or ed25519.")
    ] = "ethereum",
    show: Annotated[bool, typer.Option("--show", help="Print the public key of an existing FILE.")] = False,
) -> None:
    """Generate a private key, and print its public key with its signed transport key."""
    from dcm.live.key_files import format_identity, read_key

    print(format_identity(read_key(file)) if show else dcm.make_key(file, scheme))


@consortium_app.command("replace")
def approve_replacement(
    roster_path: RosterArgument,
    node: Annotated[str, typer.Argument(metavar="NODE", help="The aggregator to replace.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The private key of your own aggregator.")],
    public_key: Annotated[
        str, typer.Option(metavar="HEX", help="The successor's output of dcm consortium key.")
    ],
    endpoint: Annotated[str, typer.Option(metavar="HOST:PORT", help="The successor's address.")],
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your aggregator's state. [default: KEY.state]")
    ] = None,
) -> None:
    """Approve the replacement of an aggregator, or the rotation of its key. It takes a quorum."""
    approval_path = dcm.approve_replacement(
        roster_path, node, key=key, public_key=public_key, endpoint=endpoint, state=state
    )
    if approval_path:
        next_step = "the same command by a quorum of operators, and dcm node with the successor's key"
        print_table([("approval", str(approval_path)), ("next", next_step)])
    else:
        print(f"{escape_unprintable(node)} has already been replaced by this successor")


@app.command("deploy")
def deploy_consortium(
    roster_path: RosterArgument,
    rpc: RpcOption = None,
    keystore: KeystoreOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Deploy a consortium's contract, and record its address in the roster."""
    if rpc is None:
        raise dcm.InputError("the chain's URL is missing: set --rpc or DCM_RPC")
    contract_address = dcm.deploy_consortium(
        roster_path, rpc, keystore=keystore, on_load=partial(print_scenario_files, "the roster")
    )
    print_table([("contract", contract_address), ("next", "dcm node")])


@app.command("node")
def run_node(
    roster_path: RosterArgument,
    key: Annotated[Path, typer.Option(metavar="FILE", help="The node's private key.")] = Path("worker.key"),
    rpc: RpcOption = None,
    join: Annotated[
        int | None,
        typer.Option(metavar="GROUP", help="Join as a new worker. Generates the key if it does not exist."),
    ] = None,
    pay_deposit: Annotated[
        bool, typer.Option("--pay-deposit", help="With --join, pay the deposit that `dcm stake show` states.")
    ] = False,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="The run directory that an aggregator writes at the end."),
    ] = None,
    keystore: KeystoreOption = None,
    state: StateOption = None,
    volatile: VolatileOption = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The address to bind. [default: its endpoint]")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The private file of a federated fit's site.")
    ] = None,
    min_rows: MinRowsOption = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A worker's private model, as from --plugin. Needs trust-region."),
    ] = None,
    until_eof: Annotated[bool, typer.Option("--until-eof", help="Stop when standard input closes.")] = False,
    plugins: PluginsOption = None,
) -> None:
    """Run one aggregator or worker. After a restart, it resumes from its stored state."""
    with handle_stopped_run(output_directory), show_progress("rounds", is_terminal_only=True) as progress:
        result = dcm.node(
            roster_path,
            key,
            rpc=rpc,
            join=join,
            pay_deposit=pay_deposit,
            out=output_directory,
            keystore=keystore,
            state=state,
            volatile=volatile,
            listen=listen,
            data=data,
            min_rows=min_rows,
            model=model,
            progress=progress,
            on_load=partial(print_scenario_files, "the run directory" if output_directory else "the roster"),
            announce=lambda name: print(f"this is {escape_unprintable(name)}", flush=True),
            is_ordered_to_stop=_monitor_standard_input() if until_eof else lambda: False,
        )
    if result:
        print_summary(result, output_directory)


@app.command("up")
def run_local_consortium(
    scenario_source: ScenarioArgument,
    output_directory: OutputOption = None,
    assignments: OverridesOption = None,
    pace: PaceOption = None,
    tick: TickOption = None,
    keystore: KeystoreOption = None,
    input_file: StreamInputOption = None,
    overflow: OverflowOption = "block",
    data: SiteDataOption = None,
    min_rows: MinRowsOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Run a scenario live on this machine, with one process per node, and write its run directory."""
    stream_output = nullcontext((None, lambda: False)) if input_file is None else print_results()
    with stream_output as (print_result, is_stop_requested):
        run_context = prepare_run(
            scenario_source, assignments, output_directory, has_progress=not print_result
        )
        with run_context as (scenario, directory, progress):
            result = dcm.up(
                scenario,
                directory,
                pace=pace,
                tick=tick,
                keystore=keystore,
                input=input_file,
                overflow=overflow,
                on_result=print_result,
                is_ordered_to_stop=is_stop_requested,
                data=parse_site_files("--data", data),
                min_rows=min_rows,
                progress=progress,
            )
        print_summary(result, directory, _describe_latency(result))


def _describe_latency(result: dcm.Result) -> list[tuple[str, str]]:
    if not (latencies := sorted(1000 * seconds for seconds in result.arrays.get("latency", ()))):
        return []
    median, percentile_99 = latencies[len(latencies) // 2], latencies[int(0.99 * len(latencies))]
    return [("round latency", f"median {median:.0f} ms, 99th percentile {percentile_99:.0f} ms")]
