"""Measures tidewheel beside its peers, and prints a table for docs/performance.md.

    python3 benches/tools/compare.py                     every row
    python3 benches/tools/compare.py http timer- up-     one row, and two families
    python3 benches/tools/compare.py --stored --chart docs/pictures/performance.svg
    python3 benches/tools/compare.py --hold 10 chat | { read pid; perf record -p $pid; }

The rows are in rows.py. Their figures are kept in target/compare.json, where a run replaces only
its own. It needs Linux, two quiet cores, Python 3.11, a C compiler, a JDK, Node, and from Debian
libnetty-java, libuv1-dev, nginx-light and openssl.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import chart
import programs
import results
from contest import compete, hold
from rows import ROWS, SIZES
from servers import allow_many_connections


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name, or else the start of several")
    add("--rounds", type=int, default=11, help="a server's turns; others take fewer (%(default)s)")
    add("--seconds", type=float, default=0.15, help="the length of each (%(default)s)")
    add("--stored", action="store_true", help="measure nothing, and show the kept figures")
    add("--chart", type=Path, metavar="SVG", help="draw all the kept figures")
    add("--hold", type=float, metavar="SECONDS", help="print a pid, and keep that process at work")
    add("--peer", help="hold this peer in place of tidewheel")
    return parser.parse_args()


def select(words: list[str]) -> list[str]:
    chosen: set[str] = set()
    for word in words or [""]:
        matches = [word] if word in ROWS else [name for name in ROWS if name.startswith(word)]
        if not matches:
            sys.exit(f"no row begins with {word!r}; the rows are: {' '.join(ROWS)}")
        chosen.update(matches)
    return [name for name in ROWS if name in chosen]


def prepare(names: list[str]) -> None:
    programs.build(program for name in names for program in ROWS[name].programs)
    programs.make_identity()
    for _, size in SIZES.values():
        programs.make_file(size)
    allow_many_connections()


def profile(names: list[str], peer: str | None, seconds: float) -> None:
    if len(names) != 1:
        sys.exit("--hold takes one row")
    row = ROWS[names[0]]
    matches = [name for name in row.peers if name.startswith(peer)] if peer else row.contenders
    if not matches:
        sys.exit(f"the peers of {names[0]} are: {', '.join(row.peers)}")
    prepare(names)
    hold(row, matches[0], seconds)


def measure(names: list[str], rounds: int, seconds: float) -> list[str]:
    """Prints each row as it is done, and returns those that failed."""
    prepare(names)
    print(results.HEADING)
    failed = []
    for name in names:
        try:
            result = results.Result.of(ROWS[name], compete(ROWS[name], rounds, seconds))
        except (subprocess.SubprocessError, OSError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            results.save(name, None)
            failed.append(name)
        else:
            results.save(name, result)
            print(results.table_line(name, result), flush=True)
    return failed


def main() -> None:
    options, failed = parse_options(), []
    names = select(options.rows)
    if options.hold:
        profile(names, options.peer, options.hold)
    elif options.stored:
        kept = [row for row in results.load().items() if row[0] in names]
        print(results.HEADING, *(results.table_line(*row) for row in kept), sep="\n")
    else:
        failed = measure(names, options.rounds, options.seconds)
    if options.chart:
        options.chart.write_text(chart.draw(results.load()))
    if failed:
        sys.exit(f"these rows failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
