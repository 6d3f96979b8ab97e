"""The launcher of `dcm up`: a process that runs `dcm` commands in children of multiprocessing's forkserver.

Forked nodes start without imports, and share memory pages and addresses, which the CPU caches reward.

The forkserver is used from this separate interpreter, not from the caller's, because there it would
- import the caller's main script in every node, and so rerun a script that has no `__main__` guard;
- serve all later runs with the environment and modules of the first;
- put the current directory on `sys.path`;
- leave the nodes and their state files behind after the caller's SIGKILL.

The launcher itself imports only the standard library, so it adds little to the start-up time.
"""

import gc
import multiprocessing
import os
import resource
import runpy
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory
from typing import NamedTuple

MIN_DESCRIPTOR_LIMIT = 1024
"""multiprocessing holds two file descriptors for each node, and macOS allows 256 by default."""

_TERMINATION_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class NodeCommand(NamedTuple):
    arguments: list[str]
    plugins: list[tuple[str, bytes]]
    """The path and source of each plug-in to load first."""
    log_file: str
    encoded_key: bytes
    """The content of a key file. It reaches the node through pipes, and never the disk."""


def run_launcher(connection_descriptor: str, *preloaded_modules: str) -> None:
    """Create a temporary directory and send its path. Then serve requests, as the leader of a process group.

    When the connection closes or a termination signal arrives, kill the nodes and remove the directory.
    """
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # the hard limit is lower
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, MIN_DESCRIPTOR_LIMIT), hard_limit))
    processes: list[BaseProcess] = []
    with ExitStack() as cleanup:
        signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINATION_SIGNALS)
        directory = cleanup.enter_context(TemporaryDirectory(prefix="dcm-up-", ignore_cleanup_errors=True))
        cleanup.callback(_kill_nodes, processes)
        cleanup.callback(_set_termination_handler, signal.SIG_IGN)
        _set_termination_handler(_exit_on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERMINATION_SIGNALS)
        with Connection(int(connection_descriptor)) as connection, suppress(EOFError, ConnectionError):
            connection.send(directory)
            _serve_requests(connection, preloaded_modules, processes)


def _serve_requests(
    connection: Connection, preloaded_modules: Sequence[str], processes: list[BaseProcess]
) -> None:
    """Answer a NodeCommand with the new pid, and None with the new exit codes by pid."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *preloaded_modules])
    while True:
        if command := connection.recv():
            process = context.Process(target=_run_command, args=(command,))
            process.start()
            processes.append(process)
            connection.send(process.pid)
        else:
            exit_codes = {node.pid: node.exitcode for node in processes if not node.is_alive()}
            processes[:] = [node for node in processes if node.pid not in exit_codes]
            connection.send(exit_codes)


def _set_termination_handler(handler: Callable[..., object] | signal.Handlers) -> None:
    for signal_number in _TERMINATION_SIGNALS:
        signal.signal(signal_number, handler)


def _exit_on_signal(*_: object) -> None:
    _set_termination_handler(signal.SIG_IGN)  # a second signal must not interrupt the cleanup
    sys.exit()


def _kill_nodes(processes: Sequence[BaseProcess]) -> None:
    for node in processes:
        node.kill()
    for node in processes:
        node.join()
    os.killpg(os.getpid(), signal.SIGTERM)  # the forkserver, which may be importing or starting a node


def _run_command(command: NodeCommand) -> None:
    gc.freeze()  # a collection of the preloaded objects would copy every shared page

    from setproctitle import setproctitle

    from dcm.parallel import set_scheduling_policy
    from dcm.scenarios.plugins import Plugin, install_plugin

    set_scheduling_policy("SCHED_BATCH")  # a node that wakes up does not preempt the running one
    log_descriptor = os.open(command.log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log_descriptor, stream.fileno())
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    os.dup2(launcher.sentinel, sys.stdin.fileno())  # --until-eof then stops the node if the launcher dies
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "wb") as pipe:
        pipe.write(command.encoded_key)
    sys.argv = ["dcm", *command.arguments, "--key", f"/dev/fd/{read_descriptor}"]
    setproctitle(" ".join(sys.argv))
    for path, source in command.plugins:
        install_plugin(Plugin(path, source))
    runpy.run_module("dcm", run_name="__main__")
