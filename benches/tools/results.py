"""The figures: kept between runs, and shown as a Markdown table."""

import json
import statistics
from dataclasses import asdict, dataclass
from typing import Self

from measures import Memory, Sample, SelfTimed
from programs import OURS
from rows import ROWS, Row
from servers import ROOT

STORE = ROOT / "target/compare.json"
HEADING = "| Row | Our cost | The ratio to each peer |\n|---|--:|---|"


@dataclass
class Result:
    unit: str
    # What the samples' second figure is, if it is shown.
    aside: str | None
    # Each contender's rounds. Ours is the first.
    samples: dict[str, list[Sample]]

    @classmethod
    def of(cls, row: Row, samples: dict[str, list[Sample]]) -> Self:
        unit = row.measure.unit if isinstance(row.measure, Memory) else "µs"
        by_wall_time = isinstance(row.measure, SelfTimed) and row.measure.by_wall_time
        return cls(unit, "CPU" if by_wall_time else "p99" if row.shows_p99 else None, samples)

    def medians(self) -> tuple[Sample, dict[str, Sample]]:
        """Ours, and each peer's."""
        (_, ours), *peers = (
            (name, Sample(*map(statistics.median, zip(*rounds, strict=True))))
            for name, rounds in self.samples.items()
        )
        return ours, dict(peers)

    def against_best(self) -> tuple[str, float]:
        """The best peer, and the ratio. The floor and our own variants are only yardsticks."""
        ours, peers = self.medians()
        rivals = (name for name in peers if name.split()[0] not in ("floor", OURS))
        best = min(rivals, key=peers.__getitem__)
        return best, peers[best].cost / ours.cost


def load() -> dict[str, Result]:
    """What has been measured so far, in the order of the rows."""
    stored = json.loads(STORE.read_text()) if STORE.exists() else {}
    return {name: Result(**stored[name]) for name in ROWS if name in stored}


def save(name: str, result: Result | None) -> None:
    """Replaces one row. A row that has failed loses its old figures."""
    results = {**load(), name: result}
    STORE.write_text(json.dumps({row: asdict(kept) for row, kept in results.items() if kept}))


def shown(value: float, unit: str = "µs") -> str:
    if unit == "µs" and not 1 <= value < 1000:
        value, unit = (value * 1000, "ns") if value < 1 else (value / 1000, "ms")
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def table_line(name: str, result: Result) -> str:
    ours, peers = result.medians()
    programs = [peer.split()[0] for peer in peers]

    def aside(sample: Sample) -> str:
        return f" ({result.aside} {shown(sample.aside)})" if result.aside else ""

    def ratio(peer: str) -> str:
        program, *mode = peer.split()
        needs_mode = program == OURS or programs.count(program) > 1
        label = " ".join([program.split("_")[0], *(mode if needs_mode else [])])
        return f"{label} {peers[peer].cost / ours.cost:.2f}{aside(peers[peer])}"

    ratios = ", ".join(map(ratio, sorted(peers, key=peers.__getitem__)))
    return f"| `{name}` | {shown(ours.cost, result.unit)}{aside(ours)} | {ratios} |"
