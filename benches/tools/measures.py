"""The ways to take one sample of a contender's cost."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from programs import command
from servers import BUILT, LOAD_CORE, SERVER_CORE, Server, on_cores

# Each round has new connections, which settle for this part of its length before it counts.
SETTLING = 0.2
# No program that times itself should need this many seconds.
PATIENCE = 120


class Sample(NamedTuple):
    cost: float
    # A second figure, in µs: the p99 latency, or the CPU time where the cost is wall time.
    aside: float = 0


def drive(load: str, server: Server, seconds: float, rest: float = 0) -> tuple[Sample, int]:
    """Runs a load tool. Returns the server's CPU time per operation, and memory after `rest`."""
    place = server.path or server.port
    words = command(load, [str(word) for word in (place, server.pid, seconds * SETTLING, seconds)])
    pinned, pipe = on_cores([LOAD_CORE], words), subprocess.PIPE
    with subprocess.Popen(pinned, cwd=BUILT, stdin=pipe, stdout=pipe) as tool:
        assert tool.stdout
        line = tool.stdout.readline()
        time.sleep(rest)
        memory = server.memory()
    if tool.returncode:
        raise subprocess.CalledProcessError(tool.returncode, load)
    report = json.loads(line)
    return Sample(report["cpu_ns"] / report["ops"] / 1000, report["p99_us"]), memory


@dataclass
class UnderLoad:
    """A server's CPU time for each operation. `load` is a load tool and its first arguments."""

    load: str

    def __call__(self, server: Server, seconds: float) -> Sample:
        return drive(self.load, server, seconds)[0]


@dataclass
class Memory:
    """A server's memory, in a process that has done nothing else."""

    load: str
    read: Callable[[str, Server], float]
    unit: str

    def __call__(self, server: Server) -> Sample:
        return Sample(self.read(self.load, server))


def bytes_per_connection(load: str, server: Server) -> float:
    tool, mode, count, rest = load.split(maxsplit=3)
    before = drive(f"{tool} {mode} 1 {rest}", server, 0)[1]
    return (drive(load, server, 0, rest=1)[1] - before) / int(count)


def peak_mib(load: str, server: Server) -> float:
    drive(load, server, 0)
    return server.memory("VmHWM") / 2**20


@dataclass
class SelfTimed:
    """A program that makes a few passes and prints the time of each. The best one counts."""

    both_cores: bool = False
    by_wall_time: bool = False

    def pin(self, words: list[str]) -> list[str]:
        return on_cores([SERVER_CORE, LOAD_CORE] if self.both_cores else [SERVER_CORE], words)

    def __call__(self, words: list[str]) -> Sample:
        output = subprocess.check_output(self.pin(words), timeout=PATIENCE)
        samples = []
        for report in map(json.loads, output.splitlines()):
            wall, cpu = (report[clock] / report["ops"] / 1000 for clock in ("wall_ns", "cpu_ns"))
            samples.append(Sample(wall, cpu) if self.by_wall_time else Sample(cpu))
        return min(samples)
