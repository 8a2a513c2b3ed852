"""Starting a server on loopback, and reading what it has cost. Linux only."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Transport = Literal["tcp", "udp", "unix"]

ROOT = Path(__file__).resolve().parents[2]
PEERS, BUILT = ROOT / "benches/peers", ROOT / "target/peers"
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def on_cores(cores: Iterable[int], command: list[str]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


@dataclass
class Server:
    pid: int
    port: int
    # Its socket, if it listens on a Unix socket and not on the port.
    path: str | None

    def memory(self, field: str = "VmRSS") -> int:
        found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        if not found:
            raise ProcessLookupError("the server has exited")
        return int(found[1]) * 1024

    def cpu_seconds(self) -> float:
        """Exact, unlike the tick counts in /proc: this is the id of the process's CPU clock."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


@contextlib.contextmanager
def running(
    command: list[str],
    values: dict[str, str] | None = None,
    core: int = SERVER_CORE,
    over: Transport = "tcp",
) -> Iterator[Server]:
    """Runs `command` on one core, with `{addr}` and `values` filled in, there and in a .conf."""
    with tempfile.TemporaryDirectory() as folder:
        with new_socket("udp" if over == "udp" else "tcp") as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        path = f"{folder}/socket" if over == "unix" else None

        def fill(text: str) -> str:
            address = f"unix:{path}" if path else f"127.0.0.1:{port}"
            for name, value in {"addr": address, **(values or {})}.items():
                text = text.replace(f"{{{name}}}", value)
            return text

        for conf in (PEERS / "nginx").glob("*.conf"):
            (Path(folder) / conf.name).write_text(fill(conf.read_text()))
        words = on_cores([core], [fill(word) for word in command])
        quiet = {**os.environ, "RUST_LOG": "warn"}
        with subprocess.Popen(words, cwd=folder, env=quiet, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for_listener(over, path or ("127.0.0.1", port))
                yield Server(process.pid, port, path)
            finally:
                process.kill()


def new_socket(over: Transport) -> socket.socket:
    family = socket.AF_UNIX if over == "unix" else socket.AF_INET
    return socket.socket(family, socket.SOCK_DGRAM if over == "udp" else socket.SOCK_STREAM)


def wait_for_listener(over: Transport, address: str | tuple[str, int]) -> None:
    for _ in range(500):
        with contextlib.suppress(OSError), new_socket(over) as probe:
            probe.settimeout(1)
            probe.connect(address)
            if over == "udp":
                probe.send(b"?")
                probe.recv(1)
            return
        time.sleep(0.02)
    raise TimeoutError(f"nothing listens at {address}")
