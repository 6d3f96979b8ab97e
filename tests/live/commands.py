import os
import signal
import sys
import time

from dcm.live.fork_server import NodeCommand
from dcm.live.supervisor import ProcessSupervisor


def build_command(*arguments):
    return [sys.executable, "-m", "dcm", *map(str, arguments)]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class ForkedNodes(ProcessSupervisor):
    """`dcm node` processes from the launcher of `dcm up`, which imports dcm once for all of them."""

    def __init__(self, **environment):
        super().__init__([], os.environ | environment, None)
        self._pids, self._exit_codes = {}, {}

    def start_process(self, name, roster, key_path, *options):
        arguments = ["node", roster, "--until-eof", f"--state={key_path}.state", *options]
        command = NodeCommand(
            [*map(str, arguments)], [], str(self._get_log_path(name)), key_path.read_bytes()
        )
        self._pids[name] = self._call_launcher(command)

    def read_output(self, name):
        path = self._get_log_path(name)
        return path.read_text() if path.exists() else ""

    def wait_for_output(self, name, text):
        wait_until(lambda: self._poll_process(name) is not None or text in self.read_output(name))
        assert text in self.read_output(name)

    def wait_for_exit(self, name):
        wait_until(lambda: self._poll_process(name) is not None)
        return self._poll_process(name)

    def send_signal(self, name, signal_number):
        os.kill(self._pids[name], signal_number)

    def kill_process(self, name):
        self.send_signal(name, signal.SIGKILL)
        self.wait_for_exit(name)

    def _poll_process(self, name):
        self._exit_codes |= self._call_launcher(None)
        return self._exit_codes.get(self._pids[name])
