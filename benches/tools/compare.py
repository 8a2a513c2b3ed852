"""Measures the example servers beside their peers, and prints a table for docs/performance.md.

    python3 benches/tools/compare.py [WORKLOAD ...]

It needs Linux, two quiet cores, a C compiler, a JDK, Node, and from Debian
libnetty-java, libuv1-dev, nginx-light, openssl and wrk.
"""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from servers import EXAMPLES, LOAD_CORE, ROOT, Server, on_core, prepare, running

PEERS, BUILT = ROOT / "benches/peers", ROOT / "target/peers"
ROUNDS, ROUND_SECONDS = 15, 0.4

# Commands have `|` between their words, so that a path may contain spaces.
NETTY_PARTS = ("common", "buffer", "resolver", "transport", "codec")
CLASS_PATH = ":".join([str(BUILT), *(f"/usr/share/java/netty-{part}.jar" for part in NETTY_PARTS)])
PROGRAMS = {
    "netty": f"java|-XX:+UseSerialGC|-cp|{CLASS_PATH}|LineEcho",
    "node": f"node|{PEERS}/node.mjs",
    **{name: f"{BUILT}/{name}" for name in ("floor", "libuv")},
    **{name: f"{BUILT}/release/{name}" for name in ("hyper", "may", "tokio")},
}

# One measurement: a cost per operation, in the workload's unit.
Measure = Callable[[Server], float]


@dataclass
class Workload:
    example: str
    peers: list[str]
    measure: Measure
    unit: str = "µs"
    # Memory is measured in a new process each time, and so with fewer rounds.
    fresh: bool = False
    # What follows the address on the command line, ours and the peers'.
    arguments: str = ""


def drive(server: Server, load: str, warm: float, seconds: float) -> tuple[float, int]:
    """Runs the load tool. Returns the server's CPU µs per operation, and its memory at the end."""
    mode, *sizes = load.split()
    words = [f"{BUILT}/load", mode, str(server.port), *sizes, str(warm), str(seconds)]
    pipe = subprocess.PIPE
    with subprocess.Popen(on_core(LOAD_CORE, words), stdin=pipe, stdout=pipe, text=True) as tool:
        assert tool.stdout
        tool.stdout.readline()  # "start"
        before = server.cpu_seconds()
        tool.stdout.readline()  # "stop"
        spent = server.cpu_seconds() - before
        operations = json.loads(tool.stdout.readline())["ops"]
        time.sleep(1 if mode.endswith("idle") else 0)
        memory = server.memory()
    if tool.returncode:
        sys.exit(f"the load tool refused a reply in: {load}")
    return spent / operations * 1e6, memory


def cpu_under(load: str) -> Measure:
    return lambda server: drive(server, load, 0.2, ROUND_SECONDS)[0]


def cpu_under_wrk(scheme: str) -> Measure:
    """For TLS and for replies that the load tool does not know. wrk checks only the status."""

    def measure(server: Server) -> float:
        before, url = server.cpu_seconds(), f"{scheme}://127.0.0.1:{server.port}/"
        command = on_core(LOAD_CORE, ["wrk", "-t1", "-c64", "-d1s", "--timeout", "10s", url])
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        done = re.search(r"(\d+) requests in", report)
        assert done and "Non-2xx" not in report and "Socket errors" not in report, report
        return (server.cpu_seconds() - before) / int(done[1]) * 1e6

    return measure


def bytes_per_connection(load: str, warm_up: str = "http 1 1") -> Measure:
    def measure(server: Server) -> float:
        before = drive(server, warm_up, 0, 0.1)[1]
        return (drive(server, load, 0, 20)[1] - before) / int(load.split()[1])

    return measure


def peak_while_delayed(server: Server) -> float:
    drive(server, "once 10000 1", 0, 20)
    return server.memory("VmHWM") / 2**20


HTTP = ["node http", "hyper flush", "may http", "floor http"]
ECHO = ["node echo", "tokio echo", "libuv echo"]
CHAT = ["node chat", "tokio chat", "libuv chat-batch"]
WORKLOADS = {
    "http": Workload("hello", HTTP, cpu_under("http 128 1")),
    "http-browser": Workload("hello", HTTP, cpu_under("browser 128 1")),
    "http-pipelined": Workload("hello", HTTP, cpu_under("http 128 16")),
    "http-close": Workload("hello", ["hyper http", "nginx nginx.conf"], cpu_under("close 128 1")),
    "tcp-echo": Workload("tcp_echo", ECHO, cpu_under("echo 128 64")),
    "tcp-bulk": Workload("tcp_echo", ECHO, cpu_under("echo 128 65536")),
    "chat": Workload("chat", CHAT, cpu_under("chat 500 1")),
    "idle-memory": Workload(
        "hello",
        ["node http", "hyper http", "nginx nginx.conf"],
        bytes_per_connection("idle 10000 1"),
        "B",
        True,
    ),
    "delayed": Workload(
        "delayed_db", ["node delayed", "hyper delayed"], peak_while_delayed, "MiB", True
    ),
    "pipeline": Workload("line_echo", ["tidewheel bare", "netty lines"], cpu_under("line 128 64")),
    "upstream": Workload(
        "upstream", ["node upstream"], cpu_under_wrk("http"), arguments="|http://{upstream}"
    ),
    "proxy": Workload(
        "proxy", ["nginx proxy.conf"], cpu_under("http 128 1"), arguments="|http://{upstream}"
    ),
    "https": Workload("https", ["hyper https"], cpu_under_wrk("https"), arguments="|identity.pem"),
    "ws-echo": Workload("ws_echo", ["node ws"], cpu_under("ws 128 1")),
    "ws-idle-memory": Workload(
        "ws_echo", ["node ws"], bytes_per_connection("ws-idle 10000 1", "ws 1 1"), "B", True
    ),
}


def peer_command(peer: str, arguments: str) -> str:
    program, mode = peer.split()
    if program == "tidewheel":
        return f"{EXAMPLES}/line_echo|{{addr}}|{mode}"
    if program == "nginx":
        return f"nginx|-e|stderr|-p|.|-c|{mode}"
    return f"{PROGRAMS[program]}|{mode}|{{addr}}{arguments}"


def compare(workload: Workload) -> dict[str, list[float]]:
    """The contenders take turns, so that a noisy moment on the machine falls on them all."""
    commands = {"tidewheel": f"{EXAMPLES}/{workload.example}|{{addr}}{workload.arguments}"}
    commands |= {peer: peer_command(peer, workload.arguments) for peer in workload.peers}
    costs: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(3 if workload.fresh else 1):
        with contextlib.ExitStack() as stack:
            # What a proxy talks to shares the load tool's core, and is not counted.
            origin = stack.enter_context(running(f"{EXAMPLES}/hello|{{addr}}", LOAD_CORE))
            upstream = f"127.0.0.1:{origin.port}"
            servers = {
                name: stack.enter_context(running(line, upstream=upstream))
                for name, line in commands.items()
            }
            for turn in range(1 if workload.fresh else ROUNDS):
                for name in list(servers)[:: -1 if turn % 2 else 1]:
                    costs[name].append(workload.measure(servers[name]))
    return costs


def build_peers() -> None:
    manifest = ["--manifest-path", f"{PEERS}/Cargo.toml", "--target-dir", str(BUILT)]
    subprocess.run(["cargo", "build", "--quiet", "--release", *manifest], check=True)
    subprocess.run(["npm", "install", "--silent", "--prefix", str(PEERS)], check=True)
    subprocess.run(["javac", "-cp", CLASS_PATH, "-d", BUILT, PEERS / "LineEcho.java"], check=True)
    for source, *libraries in ["../tools/load"], ["floor"], ["libuv", "-luv"]:
        output = BUILT / source.split("/")[-1]
        compile_c = ["cc", "-O3", "-flto", "-o", str(output), f"{PEERS}/{source}.c", *libraries]
        subprocess.run(compile_c, check=True)


def main() -> None:
    names = sys.argv[1:] or list(WORKLOADS)
    if not set(names) <= set(WORKLOADS):
        sys.exit(f"the workloads are: {' '.join(WORKLOADS)}")
    prepare()
    build_peers()
    print("| Workload | tidewheel | Peer | Its cost | Ratio |\n|---|---|---|---|---|")
    for name in names:
        unit, costs = WORKLOADS[name].unit, compare(WORKLOADS[name])
        ours = statistics.median(costs.pop("tidewheel"))
        first_cells = f"`{name}` | {ours:,.4g} {unit}"
        for peer, rounds in costs.items():
            theirs = statistics.median(rounds)
            shown = f"{theirs:,.0f}" if theirs >= 1000 else f"{theirs:.4g}"
            print(f"| {first_cells} | {peer} | {shown} {unit} | {theirs / ours:.2f} |", flush=True)
            first_cells = "|"


if __name__ == "__main__":
    main()
