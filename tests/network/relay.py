"""A TCP relay between two loopback ports, which records what passes through it."""

import ctypes
import socket
import struct
import threading
from contextlib import suppress

_SO_ATTACH_FILTER = 26
_DROP_ALL_FILTER = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # BPF: return 0


class RecordingRelay:
    def __init__(self, target_endpoint):
        host, _, port = target_endpoint.rpartition(":")
        self._target = host.strip("[]"), int(port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"127.0.0.1:{self._server.getsockname()[1]}"
        self.requests, self.responses = [], []
        """The bytes of each connection, to the target and from it."""
        self.should_corrupt_response = False
        """Set it to change the last byte of the next data from the target."""
        self._sockets = []
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def get_capture(self):
        return b"".join(self.requests + self.responses)

    def drop_packets(self):
        """Make the open connections lose every packet, as if the relay's host had lost power. Linux only."""
        program = struct.pack("HP", 1, ctypes.addressof(_DROP_ALL_FILTER))
        for connection in self._sockets:
            connection.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)

    def close(self):
        for connection in (self._server, *self._sockets):
            with connection, suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                try:
                    target = socket.create_connection(self._target)
                except ConnectionError:
                    client.close()
                    continue
                self._sockets += client, target
                for source, sink, streams in (
                    (client, target, self.requests),
                    (target, client, self.responses),
                ):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    streams.append(bytearray())
                    threading.Thread(
                        target=self._forward_bytes, args=(source, sink, streams[-1]), daemon=True
                    ).start()

    def _forward_bytes(self, source, sink, stream):
        with suppress(OSError):
            while data := bytearray(source.recv(2**16)):
                if self.should_corrupt_response and any(stream is response for response in self.responses):
                    self.should_corrupt_response = False
                    data[-1] ^= 1
                stream += data
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
