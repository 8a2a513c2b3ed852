"""Sets crowds of costly clients on a server with default settings, one crowd at a time.

Its peak memory must stay near the loop's budget, and small requests must be answered throughout.
`soak.py` ends with this. To run it alone: python3 benches/tools/crowds.py
"""

import contextlib
import http.client
import socket
import sys
import time
from collections.abc import Callable, Iterator

from programs import build, command
from servers import allow_many_connections, running

MIB = 2**20
# The budget, and room for what it does not count: each connection's own state, and the one reply
# that has been written when the budget is found to be passed.
MOST_GROWTH = (512 + 32) * MIB
BLOCK = bytes(256 * 1024)

# A crowd yields now and then, to let a small request in.
Crowd = Callable[[Callable[[bytes], socket.socket]], Iterator[None]]


def upload_head(length: int) -> bytes:
    return b"POST /collect HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % length


def unfinished_uploads(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """600 clients each try to send 30 MiB of a collected body, and never finish."""
    left = {connect(upload_head(31 * MIB)): 30 * MIB for _ in range(600)}
    until = time.monotonic() + 25
    while left and time.monotonic() < until:
        for client in list(left):
            try:
                left[client] -= client.send(BLOCK[: left[client]], socket.MSG_DONTWAIT)
            except BlockingIOError:
                continue
            except ConnectionError:
                left[client] = 0
            if not left[client]:
                del left[client]
        yield


def unread_replies(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """1,200 clients each ask for 16 MiB, and read none of it."""
    for _ in range(1200):
        connect(b"GET /copy/%d HTTP/1.1\r\nHost: a\r\n\r\n" % (16 * MIB))
        yield


def trickled_bodies(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """10,000 clients each send a byte every 12 s, until they are told that this is too slow."""
    clients = [connect(upload_head(1000)) for _ in range(10_000)]
    for tenth in range(330):
        for client in clients if tenth % 120 == 0 else []:
            client.send(b"x")
        time.sleep(0.1)
        yield
    assert all(client.recv(12, socket.MSG_DONTWAIT) == b"HTTP/1.1 408" for client in clients)


def time_a_small_request(port: int) -> float:
    began = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        client.request("POST", "/collect", b"small")
        assert client.getresponse().read() == b"5", "a small request was not served"
    return time.monotonic() - began


def withstand(crowd: Crowd) -> None:
    arguments = command("tidewheel bodies", ["{addr}"])
    with running(arguments) as server, contextlib.ExitStack() as clients:

        def connect(opening: bytes) -> socket.socket:
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(opening)
            return client

        before = server.memory()
        slowest = max(time_a_small_request(server.port) for _ in crowd(connect))
        growth = server.memory("VmHWM") - before
        print(f"{crowd.__name__}: {growth / MIB:.0f} MiB more; the slowest reply {slowest:.3f} s")
        if growth > MOST_GROWTH:
            sys.exit("the server has outgrown its budget")


def withstand_all() -> None:
    build(["tidewheel bodies"])
    allow_many_connections()
    for crowd in (unfinished_uploads, unread_replies, trickled_bodies):
        withstand(crowd)


if __name__ == "__main__":
    withstand_all()
