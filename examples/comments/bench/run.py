#!/usr/bin/env python3
"""Cached reads against Node, and the cost of a list page as the table grows. Linux only.

It starts its own MariaDB and Redis on loopback, and needs wrk, node and npm. The server under test
has one core; wrk, Redis and MariaDB share another.
"""

import argparse
import contextlib
import http.client
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "benches/tools"))

from servers import LOAD_CORE, ROOT, SERVER_CORE, Server, on_cores, running

HERE = Path(__file__).resolve().parent
CONNECTIONS = 64
SIZES = (1_000, 1_000_000)
CONTENT = "A comment of an ordinary length, which says a little and then stops."


class Rig:
    """The private servers. They all end with `stack`."""

    def __init__(self, stack: contextlib.ExitStack, program: Path) -> None:
        self.stack, self.program = stack, program
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = f"--no-defaults --datadir={self.folder}/mysql --tmpdir={self.folder}"
        subprocess.run(["mariadb-install-db", *files.split()], check=True, capture_output=True)
        self.mysql = self.start(
            f"/usr/sbin/mariadbd {files} --user=root --skip-grant-tables --bind-address=127.0.0.1"
            f" --port=$APP_PORT --socket={self.folder}/socket 2>{self.folder}/log",
            LOAD_CORE,
        )
        self.redis = self.start("redis-server --bind 127.0.0.1 --port $APP_PORT", LOAD_CORE)

    def start(self, command: str, core: int = SERVER_CORE) -> Server:
        """Runs a shell command that is to listen at $APP_PORT."""
        script = f"address={{addr}}; export APP_PORT=${{address#*:}}; exec {command}"
        return self.stack.enter_context(running(["sh", "-c", script], core=core))

    def sql(self, script: str) -> None:
        client = ["mariadb", "--no-defaults", f"--socket={self.folder}/socket", "--execute", script]
        subprocess.run(client, check=True)

    def database(self, kind: str, rows: int) -> str:
        """Makes and fills one. Returns the prefix that gives a command its settings."""
        folder = self.folder / f"{kind}{rows}"
        folder.mkdir()
        settings = f'env -i -C {folder} PATH="$PATH" APP_PORT=$APP_PORT RUST_LOG=warn'
        if kind == "MySQL":
            self.sql(f"CREATE DATABASE {folder.name}")
            settings += (
                f" DB_HOST=127.0.0.1 DB_PORT={self.mysql.port} DB_USERNAME=bench DB_PASSWORD="
                f" DB_NAME={folder.name} REDIS_HOST=127.0.0.1 REDIS_PORT={self.redis.port}"
            )
        migrate = f"APP_PORT=0; {settings} {self.program} migrate"
        subprocess.run(["sh", "-c", migrate], check=True, stdout=subprocess.DEVNULL)
        fill = f"INSERT INTO comments SELECT seq, '{CONTENT}', 1767225600000 + seq FROM"
        if kind == "MySQL":
            self.sql(f"USE {folder.name}; {fill} seq_1_to_{rows}")
        else:
            numbers = f"SELECT 1 UNION ALL SELECT seq + 1 FROM numbers WHERE seq < {rows}"
            with contextlib.closing(sqlite3.connect(folder / "comments.db")) as file:
                file.executescript(f"WITH RECURSIVE numbers(seq) AS ({numbers}) {fill} numbers")
        return settings


def connect(server: Server) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=10))


def get(connection: http.client.HTTPConnection, target: str) -> bytes:
    connection.request("GET", target)
    reply = connection.getresponse()
    assert reply.status == 200, f"{target} gave {reply.status}"
    return reply.read()


def load(server: Server, seconds: int) -> tuple[float, float]:
    """Returns the requests a second, and the server's microseconds of CPU for each."""
    url = f"http://127.0.0.1:{server.port}/comments/500"
    wrk = on_cores([LOAD_CORE], ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", url])
    before = server.cpu_seconds()
    report = subprocess.run(wrk, check=True, capture_output=True, text=True).stdout
    spent = server.cpu_seconds() - before
    found = re.search(r"(\d+) requests in.*Requests/sec:\s+([\d.]+)", report, re.DOTALL)
    assert found and "Non-2xx" not in report and "Socket errors" not in report, report
    return float(found[2]), spent / int(found[1]) * 1e6


def cached_reads(rig: Rig, ours: Server, settings: str, rounds: int, seconds: int) -> None:
    servers = {
        "comments": ours,
        "Node": rig.start(f"{settings} node {HERE}/peer.mjs"),
        "Node, auto-pipelining": rig.start(f"{settings} AUTO_PIPELINING=yes node {HERE}/peer.mjs"),
    }
    bodies = set()
    for server in servers.values():
        load(server, 1)  # Fills the cache, and warms Node's compiler.
        with connect(server) as connection:
            bodies.add(get(connection, "/comments/500"))
    assert len(bodies) == 1, f"the servers disagree: {bodies}"

    runs = [[load(server, seconds) for server in servers.values()] for _ in range(rounds)]
    medians = [
        [statistics.median(kind) for kind in zip(*own, strict=True)]
        for own in zip(*runs, strict=True)
    ]
    our_rate, our_cpu = medians[0]
    print(f"| Cached reads, {CONNECTIONS} connections | Requests/s | Ratio | CPU, µs | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for name, (rate, cpu) in zip(servers, medians, strict=True):
        print(f"| {name} | {rate:,.0f} | {our_rate / rate:.2f} | {cpu:.1f} | {cpu / our_cpu:.2f} |")


def page_microseconds(servers: list[Server], depth: float, requests: int) -> list[float]:
    """The median time of a page at each size. The sizes take turns, so that noise hits both."""
    times: list[list[float]] = [[] for _ in SIZES]
    with connect(servers[0]) as small, connect(servers[1]) as large:
        for _ in range(requests):
            for connection, rows, own in zip((small, large), SIZES, times, strict=True):
                cursor = f"?cursor={int(rows * (1 - depth))}" if depth else ""
                started = time.perf_counter()
                page = get(connection, f"/comments{cursor}")
                own.append((time.perf_counter() - started) * 1e6)
                assert len(json.loads(page)["comments"]) == 20
    return [statistics.median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of load in each round")
    options = parser.parse_args()
    build = ["cargo", "build", "--quiet", "--release", "-p", "comments"]
    subprocess.run(build, cwd=ROOT, check=True)
    subprocess.run(["npm", "install", "--silent"], cwd=HERE, check=True)

    with contextlib.ExitStack() as stack:
        rig = Rig(stack, ROOT / "target/release/comments")
        settings = {
            kind: [rig.database(kind, rows) for rows in SIZES] for kind in ("MySQL", "SQLite")
        }
        servers = {
            kind: [rig.start(f"{prefix} {rig.program}") for prefix in prefixes]
            for kind, prefixes in settings.items()
        }
        print("| A page of 20, µs | 1,000 rows | 1,000,000 rows | Ratio |\n|---|--:|--:|--:|")
        for kind, pair in servers.items():
            for place, depth in [("newest", 0), ("90% of the way down", 0.9)]:
                small, large = page_microseconds(pair, depth, 300 * options.rounds)
                print(f"| {kind}, {place} | {small:.0f} | {large:.0f} | {large / small:.2f} |")
        print()
        cached_reads(
            rig, servers["MySQL"][0], settings["MySQL"][0], options.rounds, options.seconds
        )


if __name__ == "__main__":
    main()
