"""Runs good and bad clients against the echo example, and checks that it does not grow.

The crowds of `crowds.py` follow.

python3 benches/tools/soak.py [SECONDS]
"""

import contextlib
import http.client
import random
import socket
import struct
import sys
import time
from collections import deque

from crowds import withstand_all
from programs import build, command
from servers import allow_many_connections, running

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
BAD_OPENINGS = [
    b"",
    GET[:9],
    GET * 3000,
    b"\x16\x03\x01 not HTTP",
    POST + b"Content-Length: 99999999\r\n\r\n" + bytes(300_000),
    POST + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhel",
    POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    POST + b"Cookie: " + b"c" * 70_000,
]
BAD_CLIENTS_HELD = 400


def good_client(port: int, chance: random.Random) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        for _ in range(3):
            body = chance.randbytes(chance.choice([0, 100, 30_000]))
            client.request("POST", "/", body)
            assert client.getresponse().read() == body, "the echo is wrong"


def bad_client(port: int, chance: random.Random) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", port))
    if chance.random() < 0.5:  # Leave with a reset.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.send(chance.choice(BAD_OPENINGS), socket.MSG_DONTWAIT)
    return client


def main() -> None:
    seconds, chance = float(sys.argv[1]) if sys.argv[1:] else 600, random.Random(1)
    build(["tidewheel echo"])
    allow_many_connections()
    with running(command("tidewheel echo", ["{addr}"])) as server:
        # These never leave, so it is the server's timeouts that must get rid of them.
        stubborn = [bad_client(server.port, chance) for _ in range(100)]
        held: deque[socket.socket] = deque()
        samples, rounds = [], 0
        for tenth in range(1, 11):
            until = time.monotonic() + seconds / 10
            while time.monotonic() < until:
                good_client(server.port, chance)
                held.append(bad_client(server.port, chance))
                if len(held) > BAD_CLIENTS_HELD:
                    held.popleft().close()
                rounds += 1
                time.sleep(0.002)
            samples.append(server.memory() / 2**20)
            print(f"{tenth}0%: {rounds} rounds, {samples[-1]:.1f} MiB, {server.descriptors()} open")
        for client in held:
            client.close()
        time.sleep(1)
        left = server.descriptors()
        print(f"{left} descriptors are open, with {len(stubborn)} stubborn clients still there")
        if left > 10 or max(samples[5:]) > 1.2 * max(samples[:5]):
            sys.exit("the server has grown")


if __name__ == "__main__":
    main()
    withstand_all()
