"""What --spellings does to labels such as North and north."""

from collections.abc import Sequence

import pandas as pd

from formpen.cli.files.cells import Cells
from formpen.data.levels import sort
from formpen.data.spellings import spelling_key, tidy, usual_spellings
from formpen.errors import DataError

_ASK = "Pass --spellings merge if they are one level, or --spellings keep if they are two."


def settle_spellings(cells: Cells, spellings: str | None) -> pd.Series:
    """Merge labels such as North and north, or keep them apart: AA and Aa are two genotypes."""
    usual = usual_spellings(cells.texts, cells.counts())
    if not usual:
        return cells.as_labels()
    if spellings == "keep":
        # A fit takes the levels of a categorical as they are declared.
        return cells.expand(pd.Categorical(cells.texts, sort(cells.texts)))
    if spellings == "merge":
        return cells.respelled([usual.get(text, text) for text in cells.texts]).as_labels()
    odd = next(iter(usual))
    raise DataError(
        f"column {cells.name!r} has labels that differ only in case, spacing or punctuation: "
        f"{cells.locate(usual[odd])} and {cells.locate(odd)}.\n{_ASK}"
    )


def spelled_as(cells: Cells, levels: Sequence[str], spellings: str | None) -> Cells:
    """Spell labels as a model's levels are. Those that match none stay, and count as unseen."""
    if not levels:
        return cells
    exact = {tidy(level): level for level in levels}
    similar = {} if spellings == "keep" else {spelling_key(level): level for level in levels}
    spelled = []
    for text in cells.texts:
        level = exact.get(text) or similar.get(spelling_key(text), text)
        if not spellings and tidy(level) != text:
            raise DataError(
                f"column {cells.name!r} has {cells.locate(text)}, where the model has {level!r}.\n"
                + _ASK
            )
        spelled.append(level)
    return cells.respelled(spelled)
