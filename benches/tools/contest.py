"""Running one row: its contenders take turns, so that a noisy moment falls on them all."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager

from measures import Memory, Sample, SelfTimed, UnderLoad
from programs import FILES, IDENTITY, WARM_UP, command
from rows import Row
from servers import LOAD_CORE, Server, running

# A program that times itself makes several passes in each round, and memory hardly varies.
MOST_ROUNDS = {SelfTimed: 3, Memory: 1}


class Stage:
    """Starts a row's contenders, beside its origin server if it has one."""

    def __init__(self, row: Row, stack: contextlib.ExitStack) -> None:
        self.row, self.values = row, {"identity": str(IDENTITY), "files": str(FILES)}
        if row.origin:
            origin = stack.enter_context(running(command(row.origin, ["{addr}"]), core=LOAD_CORE))
            self.values["upstream"] = f"127.0.0.1:{origin.port}"

    def server(self, contender: str) -> AbstractContextManager[Server]:
        words = command(contender, self.row.arguments.split())
        return running(words, self.values, over=self.row.over)

    def program(self, contender: str) -> list[str]:
        return command(contender, self.row.arguments.format_map(self.values).split())


def turns(contenders: list[str], rounds: int) -> Iterator[str]:
    for turn in range(rounds):
        yield from reversed(contenders) if turn % 2 else contenders


def compete(row: Row, rounds: int, seconds: float) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {name: [] for name in row.contenders}
    with contextlib.ExitStack() as stack:
        stage, measure, servers = Stage(row, stack), row.measure, {}
        if isinstance(measure, UnderLoad):
            for name in row.contenders:
                servers[name] = stack.enter_context(stage.server(name))
                if warm_up := WARM_UP.get(name.split()[0]):
                    measure(servers[name], warm_up)

        for name in turns(row.contenders, min(rounds, MOST_ROUNDS.get(type(measure), rounds))):
            match measure:
                case UnderLoad():
                    samples[name].append(measure(servers[name], seconds))
                case SelfTimed():
                    samples[name].append(measure(stage.program(name)))
                case Memory():
                    with stage.server(name) as server:
                        samples[name].append(measure(server))
    return samples


def hold(row: Row, contender: str, seconds: float) -> None:
    """Keeps one contender at work for a profiler, and prints its pid first."""
    with contextlib.ExitStack() as stack:
        stage, measure = Stage(row, stack), row.measure
        if isinstance(measure, SelfTimed):
            words = measure.pin(stage.program(contender))
            endless = {**os.environ, "PASSES": str(10**9)}
            with subprocess.Popen(words, env=endless, stdout=subprocess.DEVNULL) as process:
                print(process.pid, flush=True)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    raise subprocess.CalledProcessError(process.wait(seconds), words)
                process.kill()
            return
        server = stack.enter_context(stage.server(contender))
        print(server.pid, flush=True)
        UnderLoad(measure.load)(server, seconds)
