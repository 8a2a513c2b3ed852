"""Measures programs/hello.js under mini-node and under Node, in alternating rounds.

PYTHONPATH=benches/tools python3 examples/mini-node/bench.py [ROUNDS]
"""

import statistics
import subprocess
import sys

from compare import BUILT, drive
from servers import ROOT, running

HELLO = ROOT / "examples/mini-node/programs/hello.js"
RUNTIMES = {"mini-node": str(ROOT / "target/release/mini-node"), "node": "node"}
LOADS = {"http": "http 128 1", "http-pipelined": "http 128 16"}
# Long enough for Node's compiler to finish with the handler.
WARM_SECONDS = 3


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 15
    BUILT.mkdir(parents=True, exist_ok=True)
    for build in (
        ["cargo", "build", "--quiet", "--release", "-p", "mini-node"],
        ["cc", "-O3", "benches/tools/load.c", "-o", f"{BUILT}/load"],
    ):
        subprocess.run(build, cwd=ROOT, check=True)

    ours, nodes = (f"{program}|{HELLO}|{{addr}}" for program in RUNTIMES.values())
    for workload, load in LOADS.items():
        with running(ours) as mini_node, running(nodes) as node:
            servers = (mini_node, node)
            for server in servers:
                drive(server, load, 0, WARM_SECONDS)
            results = [[drive(server, load, 0.2, 0.4) for server in servers] for _ in range(rounds)]
        for index, name in enumerate(RUNTIMES):
            costs = [result[index][0] for result in results]
            print(
                f"{workload:15} {name:10} {statistics.median(costs):6.2f} µs of CPU per request"
                f" ({min(costs):.2f} to {max(costs):.2f}), {results[-1][index][1] / 2**20:.1f} MiB"
            )


if __name__ == "__main__":
    main()
