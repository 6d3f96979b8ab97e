"""Audit a run directory from Python. Exit 0: sound. Exit 1: a finding. Exit 2: no verdict was reached."""

import argparse

import dcm
from dcm.cli.errors import describe_error
from dcm.cli.process import configure_process, guard_against_native_exit
from dcm.cli.progress import show_progress
from dcm.cli.terminal import escape_unprintable, print_warnings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory")
parser.add_argument("--expect-head", metavar="HEX", help="the head that the run must have")

with configure_process():
    guard_against_native_exit()
    options = parser.parse_args()
    try:
        with show_progress("audit") as progress:
            audit = dcm.audit(options.directory, expect_head=options.expect_head, progress=progress)
    except Exception as error:
        parser.error(escape_unprintable(describe_error(error)))

    if not audit.sound:
        parser.exit(1, f"{str(audit.finding)!a}\n")
    status = "complete" if audit.complete else "incomplete"
    print(f"sound, {status}: {audit.rounds} rounds, head {audit.head}")
    print_warnings(audit.warnings)
