"""The file around a model: its format mark, version and checksum."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from formpen.errors import FormpenError
from formpen.model.model import Model
from formpen.model.saving.atomic import replacing
from formpen.model.saving.migrations import MIGRATIONS
from formpen.model.saving.model_record import model_from, record_of

FORMAT, VERSION = "formpen model", 3


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    document = {"format": FORMAT, "version": VERSION, **record_of(model)}
    text = _laid_out(document | {"checksum": checksum(document)})
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_model(path: str | os.PathLike[str], show: Callable[[Model], str]) -> Model:
    try:
        with Path(path).expanduser().open("rb") as file:
            start = file.read(64)
            # A large file of another kind is refused without being read.
            document = json.loads(start + file.read()) if b"{" in start else None
    except OSError as error:
        raise FormpenError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise FormpenError(f"{path} is damaged, or is not a formpen model: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormpenError(f"{path} is not a formpen model.", hint="Models are made by fit.save().")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise FormpenError(
            f"{path} has format version {version}, and this formpen reads up to {VERSION}.",
            hint="It was saved by a newer release; upgrade formpen.",
        )
    try:
        with np.errstate(all="ignore"):
            if document.pop("checksum", None) != checksum(document):
                raise ValueError("its content does not match its checksum")
            while (version := document["version"]) != VERSION:
                document = MIGRATIONS[version](document) | {"version": version + 1}
            model = model_from(document)
            # Showing it goes through every field, so a fault surfaces now and not in later use.
            show(model)
    except Exception as error:
        detail = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        )
        raise FormpenError(f"{path} is damaged: {detail[:200].rstrip('.')}.") from None
    return model


def checksum(document: dict[str, Any]) -> str:
    """Of the values, so that a tool may lay the file out anew, or write 1.0 as 1."""
    values = json.loads(json.dumps(document), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _laid_out(document: dict[str, Any]) -> str:
    """A line for each field, and for each item of a field that is a table."""

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def field(value: Any) -> str:
        if isinstance(value, dict) and value:
            items, ends = (f"{compact(k)}: {compact(v)}" for k, v in value.items()), "{}"
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            items, ends = (compact(item) for item in value), "[]"
        else:
            return compact(value)
        return ends[0] + ",".join(f"\n    {item}" for item in items) + f"\n  {ends[1]}"

    return "{" + ",".join(f"\n  {compact(k)}: {field(v)}" for k, v in document.items()) + "\n}\n"
