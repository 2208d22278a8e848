"""Installs that cannot keep a compiled solver, or that two processes compile into at once.

python -m checks.faults        (POSIX only; it compiles three times, so it is not among the tests)
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FIT = """
import pathlib, formpen
assert pathlib.Path(formpen.__file__).is_relative_to(pathlib.Path.cwd()), formpen.__file__
fit = formpen.fit("y ~ x | lasso(λ=1)", {"x": [1.0, 2, 3, 5], "y": [1.0, 3, 2, 7]})
print(round(fit.coef["x"], 9))
"""


def install(folder: Path) -> Path:
    """A copy of the package with nothing compiled."""
    for name in ("formpen", "grammar"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def start(folder: Path) -> subprocess.Popen[str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    return subprocess.Popen(
        [sys.executable, "-c", FIT],
        cwd=folder,
        env=inherited | {"HOME": str(folder / "home")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(process: subprocess.Popen[str]) -> float:
    try:
        printed, _ = process.communicate(timeout=100)
    finally:
        process.kill()
    assert process.returncode == 0, "the fit failed"
    return float(printed)


def compiled(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ci]")}


def compiling_at_once(folder: Path) -> float:
    first, second = map(answer, [start(folder), start(folder)])
    left = compiled(folder)
    assert first == second == answer(start(folder))
    assert left, "nothing was kept"
    assert compiled(folder) == left, "a third process had to compile again"
    return first


def read_only(folder: Path) -> float:
    # Root ignores permission bits, but nobody can make a folder where a file is in the way.
    for package in folder.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (folder / "home").touch()
    before = set(folder.rglob("*"))
    slope = answer(start(folder))
    assert set(folder.rglob("*")) == before, "something was written"
    return slope


def main() -> None:
    slopes = set()
    for check in (compiling_at_once, read_only):
        with tempfile.TemporaryDirectory() as folder:
            slopes.add(check(install(Path(folder))))
        print(f"{check.__name__}: passed", flush=True)
    assert len(slopes) == 1, slopes


if __name__ == "__main__":
    main()
