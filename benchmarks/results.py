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
    "Fastest peer, s (excess)",
    "Ratio",
    "Target",
    "coop / group",
)
_LEGEND = f"""
Excess is the worst relative excess of the objective along the full-data path. Ratio is the fastest
peer's time over formpen's. ✗ marks a miss: a ratio below its target, an excess above both the
peer's and {_ACCURATE_ENOUGH:.0e}, or coop / group above {_COOP_TARGET}.
? marks a bound below the target.
"""
_BOUND_LEGEND = """
\\> marks a bound: no peer finished, and the one named was stopped at the cap. Any other that ran
was stopped there too, or did not finish a tenth of the rows in a tenth of the cap.
"""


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

    def is_bound(self) -> bool:
        peer = self.fastest_peer()
        return peer is not None and peer.status == "stopped"

    def misses(self) -> list[str]:
        peer, ratio = self.fastest_peer(), self.ratio()
        misses = []
        if ratio is not None and ratio < self.target:
            misses.append("undecided" if self.is_bound() else "too slow")
        if peer and self.ours.excess is not None:
            allowed = max(peer.excess or 0, _ACCURATE_ENOUGH)
            if not self.ours.excess <= allowed:
                misses.append("less accurate")
        if (self.coop_ratio() or 0) > _COOP_TARGET:
            misses.append("coop too slow")
        return misses

    def verdict(self) -> str:
        return ", ".join(self.misses()) or ("" if self.ratio() is None else "met")


def describe(timing: Timing) -> str:
    if timing.seconds is None:
        return timing.status
    if timing.status == "stopped":
        return f"> {timing.seconds:.3g}"
    accuracy = "timed only" if timing.excess is None else f"{timing.excess:.0e}"
    return f"{timing.seconds:.3g} ({accuracy})"


def markdown(results: list[Result]) -> str:
    lines = [_HEADINGS, ("---",) * len(_HEADINGS), *map(_cells, results)]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    return table + _LEGEND + (_BOUND_LEGEND if any(map(Result.is_bound, results)) else "")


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
    bound = "> " if result.is_bound() else ""
    marks = {miss: " ?" if miss == "undecided" else " ✗" for miss in result.misses()}
    return (
        result.workload,
        "{:,} × {:,}".format(*result.shape),
        result.penalty,
        describe(result.ours) + marks.get("less accurate", ""),
        "" if fastest is None else f"{fastest.name} {describe(fastest)}",
        "" if ratio is None else f"{bound}{ratio:.1f}",
        f"{result.target:g}" + marks.get("too slow", "") + marks.get("undecided", ""),
        "" if coop_ratio is None else f"{coop_ratio:.2f}" + marks.get("coop too slow", ""),
    )


def _record(result: Result) -> dict[str, Any]:
    record = asdict(result)
    for timing in [record["ours"], *record["peers"]]:
        del timing["objectives"]
    return record | {
        "ratio": result.ratio(),
        "is_bound": result.is_bound(),
        "verdict": result.verdict(),
    }


def _quotient(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator
