"""Time 10-fold cross-validation over 100 λ, in formpen and in its peers.

Peers are installed on first use in the folder $FORMPEN_PEERS, by default .peers in the checkout.
"""

import argparse
from pathlib import Path

from benchmarks import chart, contest, results
from benchmarks.peers import PEERS
from benchmarks.problem import with_folds
from benchmarks.workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    peers = [peer.name for peer in PEERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=list(WORKLOADS),
        metavar="WORKLOAD[:PENALTY]",
        help=f"by default all: {', '.join(WORKLOADS)}",
    )
    parser.add_argument("--ours-only", action="store_true", help="run no peer")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers, help="run only these")
    parser.add_argument(
        "--favourites", action="store_true", help="run only those that have been a row's fastest"
    )
    parser.add_argument(
        "--cap",
        type=float,
        default=150,
        help="a peer's limit in seconds (150), or longer if the target is not decided by then",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("build/benchmarks"),
        help="the folder for results.json, results.md and results.png (%(default)s)",
    )
    arguments = parser.parse_args()
    rows = [f"{name}:{row.penalty}" for name in WORKLOADS for row in WORKLOADS[name].rows]
    for choice in arguments.workloads:
        if choice not in WORKLOADS and choice not in rows:
            parser.error(f"there is no workload {choice!r}. The rows are {', '.join(rows)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    peers = [] if arguments.ours_only else arguments.peers
    table = []
    for choice in arguments.workloads:
        name, _, penalty = choice.partition(":")
        frame = with_folds(WORKLOADS[name].load())
        for row in WORKLOADS[name].rows:
            if penalty in ("", row.penalty):
                print(f"{name}:{row.penalty}", flush=True)
                asked = set(row.favourites.split() if arguments.favourites else peers) & set(peers)
                table.append(contest.run(name, row, frame, asked, arguments.cap))
                results.write(table, arguments.output)
    chart.write(arguments.output)
    print(f"\n{results.markdown(table)}\nWritten to {arguments.output}")


if __name__ == "__main__":
    main()
