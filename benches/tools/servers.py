"""Starting a server on loopback, and reading what it has cost. Linux only."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "target/release/examples"
MAKE_IDENTITY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    " -keyout identity.pem -out identity.pem"
)
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def prepare() -> None:
    """Builds the examples, and makes room for ten thousand connections."""
    build = ["cargo", "build", "--quiet", "--release", "--examples", "--all-features"]
    subprocess.run(build, cwd=ROOT, check=True)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def on_core(core: int, command: list[str]) -> list[str]:
    return ["taskset", "-c", str(core), *command]


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.port = pid, port

    def cpu_seconds(self) -> float:
        """Exact, unlike the tick counts in /proc: this is the id of the process's CPU clock."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def memory(self, field: str = "VmRSS") -> int:
        found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        assert found, "the server has exited"
        return int(found[1]) * 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


@contextlib.contextmanager
def running(command: str, core: int = SERVER_CORE, **values: str) -> Iterator[Server]:
    """Runs `command` on one core, with `{addr}` and `values` filled in, there and in a .conf."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def fill(text: str) -> str:
        for name, value in {"addr": f"127.0.0.1:{port}", **values}.items():
            text = text.replace(f"{{{name}}}", value)
        return text

    with tempfile.TemporaryDirectory() as folder:
        for conf in (ROOT / "benches/peers").glob("*.conf"):
            (Path(folder) / conf.name).write_text(fill(conf.read_text()))
        subprocess.run(MAKE_IDENTITY.split(), cwd=folder, check=True, capture_output=True)
        words = on_core(core, [fill(word) for word in command.split("|")])
        quiet = {**os.environ, "RUST_LOG": "warn"}
        with subprocess.Popen(words, cwd=folder, env=quiet, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for_listener(port)
                yield Server(process.pid, port)
            finally:
                process.kill()


def wait_for_listener(port: int) -> None:
    for _ in range(500):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.02)
    raise TimeoutError(f"nothing listens on port {port}")
