"""The results, as JSON and as a Markdown table."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.timing import Timing

_ACCURATE_ENOUGH = 1e-6
_COOP_TARGET = 1.5
_HEADINGS = (
    "Workload",
    "Rows × columns",
    "Penalty",
    "formpen, s (excess)",
    "coop, s (over group)",
    "Peers, s (excess)",
    "Fastest peer / formpen",
    "Target",
    "Verdict",
)


@dataclass(frozen=True)
class Result:
    workload: str
    penalty: str
    shape: tuple[int, int]
    target: float
    ours: Timing
    coop_seconds: float | None
    peers: list[Timing]

    def fastest_peer(self) -> Timing | None:
        """The fastest that finished; if none did, the one with the lowest bound."""
        timed = [peer for peer in self.peers if peer.seconds is not None]
        return min(timed, key=lambda peer: (peer.status != "finished", peer.seconds), default=None)

    def ratio(self) -> float | None:
        return _quotient(peer.seconds, self.ours.seconds) if (peer := self.fastest_peer()) else None

    def coop_ratio(self) -> float | None:
        return _quotient(self.coop_seconds, self.ours.seconds)

    def verdict(self) -> str:
        peer, ratio = self.fastest_peer(), self.ratio()
        if peer is None or ratio is None or self.ours.excess is None:
            return ""
        misses = []
        if ratio < self.target:
            misses.append("too slow" if peer.status == "finished" else "undecided")
        if not self.ours.excess <= max(peer.excess or 0, _ACCURATE_ENOUGH):
            misses.append("less accurate")
        if (self.coop_ratio() or 0) > _COOP_TARGET:
            misses.append("coop too slow")
        return ", ".join(misses) or "met"


def describe(timing: Timing) -> str:
    if timing.seconds is None:
        return timing.status
    if timing.status == "stopped":
        return f"> {timing.seconds:.3g}"
    accuracy = "timed only" if timing.excess is None else f"{timing.excess:.0e}"
    return f"{timing.seconds:.3g} ({accuracy})"


def markdown(results: list[Result]) -> str:
    lines = [_HEADINGS, ("---",) * len(_HEADINGS), *map(_cells, results)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def write(results: list[Result], folder: Path) -> None:
    machine = {
        "cores": os.cpu_count(),
        "platform": platform.platform(),
        "python": platform.python_version(),
    }
    document = {"machine": machine, "results": [_record(result) for result in results]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    (folder / "results.md").write_text(markdown(results), encoding="utf-8")


def _cells(result: Result) -> tuple[str, ...]:
    fastest, ratio, coop_ratio = result.fastest_peer(), result.ratio(), result.coop_ratio()
    bound = "> " if fastest and fastest.status == "stopped" else ""
    return (
        result.workload,
        "{:,} × {:,}".format(*result.shape),
        result.penalty,
        describe(result.ours),
        "" if coop_ratio is None else f"{result.coop_seconds:.3g} ({coop_ratio:.2f}x)",
        "; ".join(f"{peer.name} {describe(peer)}" for peer in result.peers),
        "" if ratio is None else f"{bound}{ratio:.1f}",
        f"{result.target:g}",
        result.verdict(),
    )


def _record(result: Result) -> dict[str, Any]:
    record = asdict(result)
    for timing in [record["ours"], *record["peers"]]:
        del timing["objectives"]
    return record | {"ratio": result.ratio(), "verdict": result.verdict()}


def _quotient(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator
