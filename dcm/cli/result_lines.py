"""The standard output of a live stream: one line of JSON for each result."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import dcm
from dcm.cli.interrupts import catch_first_interrupt
from dcm.cli.streams import get_output_error, has_reader

if TYPE_CHECKING:
    from dcm.live.stream import ResultCallback


@contextmanager
def print_results() -> Iterator[tuple[ResultCallback, Callable[[], bool]]]:
    """Reserve the standard output for JSON lines.

    Yields the function that prints one, and whether the stream should end: after Ctrl-C, or without a reader.
    """
    output, notice = sys.stdout, "ending the stream; a second Ctrl-C exits without waiting"
    with redirect_stdout(sys.stderr), catch_first_interrupt(notice) as is_interrupted:

        def print_result(result: dcm.StreamResult) -> None:
            print(result.to_json(), file=output, flush=True)
            if error := get_output_error(output):
                raise OSError(f"cannot write to standard output: {error.strerror}")

        yield print_result, lambda: is_interrupted() or not has_reader(output)
