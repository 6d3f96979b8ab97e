"""Message delivery over ZeroMQ, encrypted and authenticated with CurveZMQ (RFC 26).

A node with an endpoint listens on it, and its senders connect to it. A node without an endpoint is reached
over the connection that it opened. Both ends of a connection prove that they hold a transport key.

A name is resolved to a transport key, and that key to a connection, but never a key to a name: any member
can claim a copy of another's public transport key. The sender of a message is known from its own signature.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from socket import AF_INET, getaddrinfo
from typing import NamedTuple

import zmq

from dcm.errors import InputError
from dcm.messages.transport_keys import TransportKeyPair

MAX_QUEUED_MESSAGES = 64
"""The queue limit of one connection in each direction. Further messages are dropped, like lost packets."""
MAX_FRAME_BYTES = 2**14
"""Messages are split into frames of this size, since ZeroMQ applies the same limit to a handshake."""
REDIAL_INTERVAL = 3.0
"""Seconds between two checks of the outbound sockets. It exceeds the timeout of a handshake."""

_CURVE_FRAME_OVERHEAD = 33
_NOBLOCK_MORE = zmq.NOBLOCK | zmq.SNDMORE
_SOCKET_OPTIONS = {
    zmq.MAXMSGSIZE: MAX_FRAME_BYTES + _CURVE_FRAME_OVERHEAD,
    zmq.SNDHWM: MAX_QUEUED_MESSAGES,
    zmq.RCVHWM: MAX_QUEUED_MESSAGES,
    # In milliseconds. A partitioned connection must time out soon, or TCP's backoff outlasts the partition.
    zmq.LINGER: 300,
    zmq.HANDSHAKE_IVL: 2000,
    zmq.CONNECT_TIMEOUT: 2000,
    zmq.TCP_MAXRT: 5000,
    # In seconds. ZeroMQ's own heartbeats are not an alternative: with them, libzmq 4.3.5 aborts the process
    # if a peer disconnects while the receive queue is full (https://github.com/zeromq/libzmq/issues/4364).
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 1,
    zmq.TCP_KEEPALIVE_INTVL: 1,
    zmq.TCP_KEEPALIVE_CNT: 4,
}


class Peer(NamedTuple):
    transport_key: bytes
    endpoint: str | None = None
    """HOST:PORT, if the peer listens."""


class EndpointInUseError(InputError):
    """Another socket listens on the endpoint."""


class Transport:
    """The connections of the node `name` in the run `run_id`. It has no peer until `set_peers` is called."""

    def __init__(self, name: str, key_pair: TransportKeyPair, run_id: bytes, max_message_bytes: int) -> None:
        self._name = name
        self._key_pair = key_pair
        self._routing_id_prefix = b"dcm" + run_id[:16]
        """It distinguishes a peer from a process of another run that has the same key."""
        self._max_message_bytes = max_message_bytes
        self._peers: Mapping[str, Peer] = {}
        self._authorized_keys: set[bytes] = set()
        self._routing_ids: dict[bytes, bytes] = {}
        """The latest inbound connection of each transport key."""
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        self._outbound_sockets: dict[Peer, zmq.Socket[bytes]] = {}
        self._unwritable_peers: set[Peer] = set()
        self._next_check_time = 0.0
        self._listener: zmq.Socket[bytes] | None = None
        self._authenticator: zmq.Socket[bytes] | None = None

    def set_peers(self, peers: Mapping[str, Peer]) -> None:
        """From now on, exchange messages with `peers` only."""
        self._peers = peers
        self._authorized_keys = {peer.transport_key for peer in peers.values()}
        for peer in self._outbound_sockets.keys() - peers.values():
            self._close_socket(peer)

    def listen(self, endpoint: str) -> None:
        """It may be called again after an EndpointInUseError."""
        if not self._listener:
            self._authenticator = self._create_socket(zmq.REP)
            self._authenticator.bind("inproc://zeromq.zap.01")
            self._listener = self._create_socket(zmq.ROUTER)
            self._listener.curve_server = True
            self._listener.curve_secretkey = self._key_pair.secret
            self._listener.zap_domain = b"dcm"
            self._listener.router_handover = True  # a peer that reconnects keeps its routing id
        if not (address := _resolve_endpoint(endpoint)):  # ZeroMQ binds to no host name
            raise InputError(f"{self._name} cannot listen on {endpoint}: the host name does not resolve")
        self._listener.ipv6 = address.startswith("[")
        try:
            self._listener.bind(f"tcp://{address}")
        except zmq.ZMQError as error:
            error_type = EndpointInUseError if error.errno == zmq.EADDRINUSE else InputError
            raise error_type(f"{self._name} cannot listen on {endpoint}: {error.strerror}") from None

    def connect(self, name: str) -> zmq.Socket[bytes]:
        """Return the socket to the listening peer `name`, which is opened at the first call."""
        peer = self._peers[name]
        if peer not in self._outbound_sockets:
            self._open_socket(peer)
        return self._outbound_sockets[peer]

    def has_connected(self, name: str) -> bool:
        """Return whether the peer `name` has opened a connection to this node."""
        return name in self._peers and self._peers[name].transport_key in self._routing_ids

    def can_send(self, name: str) -> bool:
        """On a node that does not listen, return whether its connection to the peer `name` is established."""
        return name in self._peers and bool(self.connect(name).poll(0, zmq.POLLOUT))

    def send(self, name: str, data: bytes) -> None:
        """Send `data` to the peer `name`, or drop it if that peer is unknown or unreachable."""
        if not (peer := self._peers.get(name)):
            return
        frames = [data[start : start + MAX_FRAME_BYTES] for start in range(0, len(data), MAX_FRAME_BYTES)]
        if peer.endpoint:
            socket = self.connect(name)
        elif self._listener and (routing_id := self._routing_ids.get(peer.transport_key)):
            socket, frames = self._listener, [routing_id, *frames]
        else:
            return
        with suppress(zmq.Again):
            for frame in frames[:-1]:
                socket.send(frame, _NOBLOCK_MORE)
            socket.send(frames[-1], zmq.NOBLOCK)

    def receive(self, timeout: float) -> Iterator[bytes]:
        """Wait up to `timeout` seconds, and yield one message from each readable socket."""
        if (now := time.monotonic()) >= self._next_check_time:
            self._next_check_time = now + REDIAL_INTERVAL
            self._replace_unwritable_sockets()
        for socket, _ in self._poller.poll(max(0, int(1000 * timeout + 0.999))):
            if self._authenticator and socket is self._authenticator:
                self._authenticate_peer(socket)
            elif not socket.closed and (data := self._read_message(socket)):  # `set_peers` may close it
                yield data

    def close(self) -> None:
        self._context.destroy()

    def _replace_unwritable_sockets(self) -> None:
        """Redial each peer whose socket accepted no message at this check and at the previous one.

        ZeroMQ does not reconnect after a protocol error, which one changed byte on the wire causes.
        """
        sockets = self._outbound_sockets
        unwritable_peers = {peer for peer, socket in sockets.items() if not socket.poll(0, zmq.POLLOUT)}
        for peer in unwritable_peers & self._unwritable_peers:
            self._close_socket(peer)
            self._open_socket(peer)
        self._unwritable_peers = unwritable_peers - self._unwritable_peers

    def _open_socket(self, peer: Peer) -> None:
        assert peer.endpoint
        socket = self._outbound_sockets[peer] = self._create_socket(zmq.DEALER)
        socket.curve_serverkey = peer.transport_key
        socket.curve_publickey, socket.curve_secretkey = self._key_pair.public, self._key_pair.secret
        socket.routing_id = self._routing_id_prefix + os.urandom(16)  # unguessable for other peers
        socket.probe_router = True  # an empty first message gives the peer the routing id for replies
        # Only a socket that queues nothing while disconnected repeats that probe after a reconnect.
        socket.immediate = self._listener is None
        # ZeroMQ resolves the name again at each reconnect. With `ipv6`, it falls back to IPv4.
        address = _resolve_endpoint(peer.endpoint)
        socket.ipv6 = not address or address.startswith("[")
        socket.connect(f"tcp://{peer.endpoint}")

    def _close_socket(self, peer: Peer) -> None:
        socket = self._outbound_sockets.pop(peer)
        self._poller.unregister(socket)
        socket.close()

    def _read_message(self, socket: zmq.Socket[bytes]) -> bytes:
        """Return the next message, or b"" if it is too large or its connection is not authorized."""
        routing_id = socket.recv() if socket is self._listener else None
        frames = [socket.recv(copy=False)]
        while frames[-1].more:
            frames.append(socket.recv(copy=False))
        if routing_id:
            transport_key = bytes.fromhex(str(frames[0].get("User-Id")))
            if not routing_id.startswith(self._routing_id_prefix):
                return b""
            self._routing_ids[transport_key] = routing_id
            if transport_key not in self._authorized_keys:
                return b""
        if sum(map(len, frames)) > self._max_message_bytes:
            return b""
        return b"".join(frame.bytes for frame in frames)

    def _create_socket(self, socket_type: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(socket_type)
        for option, value in _SOCKET_OPTIONS.items():
            socket.setsockopt(option, value)
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def _authenticate_peer(self, authenticator: zmq.Socket[bytes]) -> None:
        """Answer one authentication request of libzmq (ZAP, ZeroMQ RFC 27)."""
        version, request_id, *_, transport_key = authenticator.recv_multipart()
        # Status 300 makes the peer retry, which a worker needs if its admission has not arrived here yet.
        status = b"200" if transport_key in self._authorized_keys else b"300"
        authenticator.send_multipart([version, request_id, status, b"", transport_key.hex().encode(), b""])


def _resolve_endpoint(endpoint: str) -> str | None:
    """Return ADDRESS:PORT, or None if the host is unknown. Listener and sender both prefer IPv4."""
    if endpoint.startswith("["):
        return endpoint
    host, _, port = endpoint.rpartition(":")
    try:
        family, *_, address = min(getaddrinfo(host, None), key=lambda entry: entry[0] != AF_INET)
    except OSError, UnicodeError:
        return None
    return f"{address[0]}:{port}" if family == AF_INET else f"[{address[0]}]:{port}"
