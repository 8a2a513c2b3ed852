"""Sets crowds of costly clients on a server with default settings, one crowd at a time.

Its peak memory must stay near the loop's budget, and small requests must be answered throughout.
`soak.py` ends with this. To run it alone: python3 benches/tools/crowds.py
"""

import contextlib
import http.client
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from programs import build, command
from servers import allow_many_connections, running

MIB = 2**20
# The budget, and room for what it does not count: each connection's own state, and the one reply
# that has been written when the budget is found to be passed.
MOST_GROWTH = (512 + 32) * MIB
# For a crowd that should come nowhere near the budget.
LITTLE_GROWTH = 32 * MIB
BLOCK = bytes(256 * 1024)
BODIES, WS_ECHO = "tidewheel bodies", "tidewheel ws_echo"
HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)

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


def uploads_that_reset(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """12,000 clients each upload 1 MiB, and reset while the handler awaits a pool job."""
    request = upload_head(MIB).replace(b"/collect", b"/store") + bytes(MIB)
    for number in range(12_000):
        with connect(request) as client:
            assert client.recv(12) == b"HTTP/1.1 200"
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if number % 100 == 0:
            yield


def open_websocket(connect: Callable[[bytes], socket.socket]) -> socket.socket:
    peer = connect(HANDSHAKE)
    assert peer.recv(4096).startswith(b"HTTP/1.1 101")
    return peer


def announced_messages(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """2,560 WebSocket peers each send only a header that announces 16 MiB."""
    for _ in range(2560):
        open_websocket(connect).sendall(b"\x82\xff" + (16 * MIB).to_bytes(8, "big") + bytes(4))
        yield


def unread_pongs(connect: Callable[[bytes], socket.socket]) -> Iterator[None]:
    """10 WebSocket peers each send 100 MiB of pings, and never read."""
    peers = [open_websocket(connect) for _ in range(10)]
    pings = (b"\x89\xfd" + bytes(4 + 125)) * 2000
    for _ in range(100 * MIB // len(pings)):
        for peer in peers:
            peer.sendall(pings)
        yield


@dataclass
class Trial:
    crowd: Crowd
    contender: str = BODIES
    most_growth: int = MOST_GROWTH
    # Memory that is reserved but never touched shows only in VmPeak.
    peak: str = "VmHWM"
    variables: tuple[str, ...] = ()


TRIALS = [
    Trial(unfinished_uploads),
    Trial(unread_replies),
    Trial(trickled_bodies),
    Trial(uploads_that_reset, most_growth=LITTLE_GROWTH, variables=("MAX_CONNECTIONS=10",)),
    Trial(announced_messages, WS_ECHO, LITTLE_GROWTH, peak="VmPeak"),
    Trial(unread_pongs, WS_ECHO, LITTLE_GROWTH),
]


def time_a_small_request(contender: str, port: int) -> float:
    began = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        if contender == WS_ECHO:
            client.request("GET", "/")
            is_served = b"new WebSocket" in client.getresponse().read()
        else:
            client.request("POST", "/collect", b"small")
            is_served = client.getresponse().read() == b"5"
    assert is_served, "a small request was not served"
    return time.monotonic() - began


def withstand(trial: Trial) -> None:
    arguments = ["env", *trial.variables, *command(trial.contender, ["{addr}"])]
    with running(arguments) as server, contextlib.ExitStack() as clients:

        def connect(opening: bytes) -> socket.socket:
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(opening)
            return client

        before = server.memory("VmSize" if trial.peak == "VmPeak" else "VmRSS")
        waits = [time_a_small_request(trial.contender, server.port) for _ in trial.crowd(connect)]
        growth = server.memory(trial.peak) - before
        name = trial.crowd.__name__
        print(f"{name}: {growth / MIB:.0f} MiB more; the slowest reply {max(waits):.3f} s")
        if growth > trial.most_growth:
            sys.exit("the server has outgrown its budget")


def withstand_all() -> None:
    build([BODIES, WS_ECHO])
    allow_many_connections()
    for trial in TRIALS:
        withstand(trial)


if __name__ == "__main__":
    withstand_all()
