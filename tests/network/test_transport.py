import itertools
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
import zmq

from dcm.errors import InputError
from dcm.messages.keys import Ed25519Scheme
from dcm.messages.transport_keys import TransportKeyPair, derive_transport_key
from dcm.network import transport as transport_module
from dcm.network.transport import MAX_FRAME_BYTES, MAX_QUEUED_MESSAGES, Peer, Transport
from tests.network.relay import RecordingRelay

RUN_ID = b"r" * 32
MAX_MESSAGE_BYTES = 3 * MAX_FRAME_BYTES + 1


class TransportFixture:
    """a1 listens on a loopback port, and authorizes the key of w1."""

    def __init__(self, host="127.0.0.1"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.endpoint = f"{host}:{self.port}"
        self.keys = {
            name: derive_transport_key(Ed25519Scheme().generate_key()) for name in ("a1", "w1", "w2")
        }
        self.transports = []
        self.start_listener()

    def open_transport(self, name, key_pair=None, run_id=RUN_ID, endpoint=None):
        transport = Transport(name, key_pair or self.keys[name], run_id, MAX_MESSAGE_BYTES)
        transport.set_peers({"a1": Peer(self.keys["a1"].public, endpoint or self.endpoint)})
        self.transports.append(transport)
        return transport

    def start_listener(self, key_pair=None):
        self.listener = self.open_transport("a1", key_pair)
        self.authorize_keys(w1="w1")
        self.listener.listen(self.endpoint)

    def authorize_keys(self, **key_owners):
        self.listener.set_peers({name: Peer(self.keys[owner].public) for name, owner in key_owners.items()})

    def receive_until(self, last_message, transport=None, before_poll=lambda: None):
        """Return all messages that arrive, up to `last_message`."""
        received, deadline = [], time.monotonic() + 60
        while last_message not in received and time.monotonic() < deadline:
            before_poll()
            received += (transport or self.listener).receive(0.02)
        return received

    def connect_worker(self, name, worker=None):
        """Return the worker's transport after its handshake. No message has been sent."""
        worker, deadline = worker or self.open_transport(name), time.monotonic() + 60
        worker.connect("a1")
        while not self.listener.has_connected(name) and time.monotonic() < deadline:
            assert [*worker.receive(0.01), *self.listener.receive(0.01)] == []
        return worker

    def close(self):
        for transport in self.transports:
            transport.close()


@pytest.fixture
def network():
    with closing(TransportFixture()) as network:
        yield network


@pytest.mark.parametrize("size", [1, MAX_FRAME_BYTES, MAX_FRAME_BYTES + 1, MAX_MESSAGE_BYTES])
def test_a_worker_is_reached_over_the_connection_that_it_opened(network, size):
    worker, result, request = network.connect_worker("w1"), os.urandom(size), os.urandom(size)
    worker.send("a1", result)
    assert network.receive_until(result) == [result]
    network.listener.send("w1", request)
    assert network.receive_until(request, worker) == [request]


def test_a_restarted_listener_can_reach_an_idle_worker(network):
    worker = network.connect_worker("w1")
    network.listener.close()
    network.start_listener()
    network.connect_worker("w1", worker)
    network.listener.send("w1", b"request")
    assert network.receive_until(b"request", worker) == [b"request"]


def test_an_oversized_frame_is_dropped(network):
    worker = network.connect_worker("w1")
    worker.connect("a1").send(bytes(MAX_FRAME_BYTES + 1))
    received = network.receive_until(b"result", before_poll=lambda: worker.send("a1", b"result"))
    assert set(received) == {b"result"}


def test_no_message_of_an_unauthenticated_peer_is_received(network):
    unauthenticated_peers = [
        network.open_transport("w2"),
        network.open_transport("w1", run_id=b"R" * 32),
    ]
    worker, sequence_numbers = network.connect_worker("w1"), itertools.count()
    with zmq.Context() as context, context.socket(zmq.DEALER) as anonymous_socket:
        anonymous_socket.linger = 0
        anonymous_socket.connect(f"tcp://{network.endpoint}")

        def send_traffic():
            for _ in range(MAX_QUEUED_MESSAGES):
                for peer in unauthenticated_peers:
                    peer.send("a1", b"junk" * 100)
                with suppress(zmq.Again):
                    anonymous_socket.send(b"junk", zmq.NOBLOCK)
            address = "127.0.0.1", network.port
            with suppress(OSError), socket.create_connection(address, timeout=1) as tcp_socket:
                tcp_socket.send(b"\xff" + bytes(7) + b"\x01\x7f\x03\x01" + os.urandom(50_000))
            if (sequence_number := next(sequence_numbers)) <= 30:
                worker.send("a1", b"%d" % sequence_number)

        expected = [b"%d" % sequence_number for sequence_number in range(31)]
        assert network.receive_until(b"30", before_poll=send_traffic) == expected
    network.listener.send("w1", b"request")
    assert network.receive_until(b"request", worker) == [b"request"]


def test_a_peer_connects_once_its_key_is_authorized(network):
    joining_worker = network.open_transport("w2")
    for _ in range(10):
        joining_worker.send("a1", b"early")
        assert list(network.listener.receive(0.02)) == []
    network.authorize_keys(w1="w1", w2="w2")
    network.connect_worker("w2", joining_worker).send("a1", b"result")
    assert network.receive_until(b"result") == [b"result"]


def test_an_oversized_message_is_dropped_and_later_ones_arrive(network):
    worker = network.connect_worker("w1")
    worker.send("a1", bytes(MAX_MESSAGE_BYTES + 1))
    received = network.receive_until(b"result", before_poll=lambda: worker.send("a1", b"result"))
    assert set(received) == {b"result"}


def test_a_port_in_use_is_named_in_the_error(network):
    with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{network.port}"):
        network.open_transport("a1").listen(network.endpoint)


@pytest.mark.parametrize(("host", "address"), [("[::1]", "::1"), ("localhost", None), ("ipv6-only", "::1")])
def test_a_host_may_be_an_ipv6_address_or_a_name(host, address, monkeypatch):
    if address:
        try:
            socket.create_server((address, 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6 loopback address")
        monkeypatch.setattr(transport_module, "getaddrinfo", lambda *_: socket.getaddrinfo(address, None))
    with closing(TransportFixture(host)) as network:
        if host == "ipv6-only":  # libzmq has its own resolver, which does not know this name
            assert network.open_transport("w2", endpoint=f"localhost:{network.port}").connect("a1").ipv6
            network.endpoint = f"[::1]:{network.port}"
        network.connect_worker("w1").send("a1", b"result")
        assert network.receive_until(b"result") == [b"result"]


def test_a_replayed_handshake_is_refused(network):
    with closing(RecordingRelay(network.endpoint)) as relay:
        worker = network.connect_worker("w1", network.open_transport("w1", endpoint=relay.endpoint))
        worker.send("a1", b"secret result")
        assert network.receive_until(b"secret result") == [b"secret result"]
        [recording] = map(bytes, relay.requests)
    assert b"INITIATE" in recording
    assert b"secret result" not in recording
    worker.close()
    network.listener.close()
    network.start_listener()

    # The greeting and HELLO are valid at any time. The rest is sent after the listener's WELCOME.
    hello_end, response, deadline = 64 + 2 + 200, b"", time.monotonic() + 60
    with socket.create_connection(("127.0.0.1", network.port), timeout=60) as connection:
        connection.sendall(recording[:hello_end])
        while len(response) < 64 + 2 + 168:
            response += connection.recv(1024) or pytest.fail("the listener sent no WELCOME")
        connection.sendall(recording[hello_end:])
        connection.setblocking(False)
        with suppress(ConnectionResetError):
            while time.monotonic() < deadline:
                assert list(network.listener.receive(0.02)) == []
                with suppress(BlockingIOError):
                    assert connection.recv(1024) == b""  # closed, without a READY
                    break
    assert time.monotonic() < deadline
    assert not network.listener.has_connected("w1")


def test_a_member_that_claims_a_copied_transport_key_gets_none_of_its_traffic(network):
    network.authorize_keys(w1="w1", w2="w1")
    worker = network.connect_worker("w1")
    forged_key_pair = TransportKeyPair(network.keys["w1"].public, network.keys["w2"].secret)
    impostors = [network.open_transport("w2", forged_key_pair), network.open_transport("w2")]
    for _ in range(10):
        for impostor in impostors:
            impostor.send("a1", b"forged")
        assert list(network.listener.receive(0.02)) == []
    network.listener.send("w1", b"request")
    assert network.receive_until(b"request", worker) == [b"request"]
    assert [message for impostor in impostors for message in impostor.receive(0.02)] == []

    network.authorize_keys(w1="w1")  # silencing w2 must not disconnect the owner of the key
    worker.send("a1", b"result")
    assert network.receive_until(b"result") == [b"result"]


def test_a_listener_without_the_expected_key_receives_nothing(network):
    network.listener.close()
    network.start_listener(TransportKeyPair(network.keys["a1"].public, network.keys["w2"].secret))
    worker = network.open_transport("w1")
    for _ in range(10):
        worker.send("a1", b"result")
        assert list(network.listener.receive(0.02)) == []
    assert not network.listener.has_connected("w1")


def test_a_revoked_key_is_refused_on_its_open_connection(network):
    retired_worker = network.connect_worker("w1")
    network.authorize_keys(w2="w2")
    retired_worker.send("a1", b"retired")
    network.connect_worker("w2").send("a1", b"result")
    assert network.receive_until(b"result") == [b"result"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a socket filter")
@pytest.mark.parametrize("is_sending", [False, True])
def test_a_dead_connection_is_replaced(network, is_sending, monkeypatch):
    monkeypatch.setitem(transport_module._SOCKET_OPTIONS, zmq.TCP_MAXRT, 500)
    with closing(RecordingRelay(network.endpoint)) as relay:
        worker = network.connect_worker("w1", network.open_transport("w1", endpoint=relay.endpoint))
        relay.drop_packets()

        def send_traffic():
            assert list(network.listener.receive(0)) in ([], [b"result"])
            network.listener.send("w1", b"request")
            if is_sending:
                worker.send("a1", b"result")

        assert network.receive_until(b"request", worker, send_traffic)[-1:] == [b"request"]
        assert len(relay.requests) > 1


def test_a_connection_is_replaced_after_a_changed_byte(network, monkeypatch):
    monkeypatch.setattr(transport_module, "REDIAL_INTERVAL", 0.5)
    with closing(RecordingRelay(network.endpoint)) as relay:
        worker = network.connect_worker("w1", network.open_transport("w1", endpoint=relay.endpoint))
        relay.should_corrupt_response = True

        def send_request():
            assert list(network.listener.receive(0)) == []
            network.listener.send("w1", b"request")

        assert set(network.receive_until(b"request", worker, send_request)) == {b"request"}
        assert len(relay.requests) > 1


def stall_while_a_peer_disconnects():
    with closing(TransportFixture()) as network:
        worker = network.connect_worker("w1")
        for _ in range(20):
            for _ in range(MAX_QUEUED_MESSAGES):
                worker.send("a1", bytes(MAX_FRAME_BYTES))
            time.sleep(0.005)
        worker.connect("a1").close(linger=0)
        time.sleep(3.5)  # with ZMTP heartbeats each second, the third one aborts the process
        while list(network.listener.receive(0.05)):
            pass
        worker = network.open_transport("w1")
        assert b"result" in network.receive_until(b"result", before_poll=lambda: worker.send("a1", b"result"))


def test_a_stalled_listener_survives_a_peer_that_disconnects():
    source = f"from {__name__} import stall_while_a_peer_disconnects as run; run()"
    process = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert (process.returncode, process.stderr) == (0, "")
