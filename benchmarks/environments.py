"""Installs each peer in an environment of its own, since their requirements conflict."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.peers import Peer


class PeerUnavailable(Exception):
    """The peer could not be installed; the message says why."""


def interpreter(peer: Peer) -> Path:
    """The Rscript or Python that has the peer, which is installed on first use."""
    default = Path(__file__).parent.parent / ".peers"
    folder = Path(os.environ.get("FORMPEN_PEERS", default)).resolve() / peer.name
    if failure := _install(peer, folder):
        raise PeerUnavailable(failure)
    return folder / "bin" / ("Rscript" if peer.is_r else "python")


@cache  # so that a failed installation is not tried again for every row
def _install(peer: Peer, folder: Path) -> str | None:
    """Returns what went wrong, if anything did."""
    if _is_installed(peer, folder):
        return None
    if peer.is_r or peer.python:
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            return "installing it needs micromamba, mamba or conda"
        verb = "install" if (folder / "conda-meta").is_dir() else "create"
        packages = peer.packages if peer.is_r else (f"python={peer.python}", "pip")
        commands = [[conda, verb, "-y", "-p", str(folder), "-c", "conda-forge", *packages]]
    else:
        commands = [[sys.executable, "-m", "venv", str(folder)]]
    if not peer.is_r:
        commands.append([str(folder / "bin" / "python"), "-m", "pip", "install", *peer.packages])
    print(f"  installing {peer.name} in {folder}", flush=True)
    for command in commands:
        finished = subprocess.run(command, capture_output=True, text=True)
        if finished.returncode:
            last_line = (finished.stderr or finished.stdout).strip().rpartition("\n")[2]
            return f"installing it failed: {last_line}"
    return None


def _is_installed(peer: Peer, folder: Path) -> bool:
    record = "conda-meta/{}-[0-9]*.json" if peer.is_r else "lib/*/site-packages/{}-*.dist-info"
    names = [name if peer.is_r else name.replace("-", "_") for name in peer.packages]
    return all(any(folder.glob(record.format(name))) for name in names)
