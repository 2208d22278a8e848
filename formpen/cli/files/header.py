"""Signs that a file's first row is not its header, or that the rows under it are not data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile

from formpen.cli.files.numbers import is_number, possible_marks, to_floats
from formpen.cli.files.options import FileOptions
from formpen.data.spellings import MISSING_MARKERS, tidy
from formpen.errors import DataError
from formpen.text.phrases import LONGEST_QUOTE

# A row's first and last line, counted from 1, and its cells.
Row = tuple[int, int, list[str]]

_MOST_UNDER_HEADER = 3  # A question, a unit and an export's own code.
_MISTYPED_NUMBER = re.compile(r"\W*\d")  # <5, $5 and 5 mg are data.


def refuse_title(sample: Sequence[Row]) -> None:
    """Stop if the first row leaves columns unnamed, and the first one to fill them is all words."""
    # The first column does not count: R and pandas leave their row labels unnamed.
    filled = [sum(bool(cell.strip()) for cell in cells[1:]) for _, _, cells in sample]
    usual = Counter(filled).most_common(1)[0][0]
    line, _, cells = next(row for row, count in zip(sample, filled, strict=True) if count >= usual)
    if line != sample[0][0] and not _has_number(cells):
        raise DataError(
            f"line {sample[0][0]} looks like a title, and line {line} like the column names.\n"
            f"Pass --skip {line - 1} if so, or --skip 0 if the names do come first."
        )


def refuse_data_as_header(sample: Sequence[Row], options: FileOptions) -> None:
    """Years and wavelengths are names too, but they are unlike the numbers under them."""
    (line, _, header), missing = sample[0], _missing(options)
    named = [cell for cell in map(tidy, header) if cell]
    if not _has_number(header) or named == list(map(str, range(len(named)))):  # As pandas does.
        return
    alike = []
    for cell, below in zip(map(tidy, header), _columns(sample[1:], missing), strict=False):
        if cell in missing or not (below and possible_marks(below)):
            continue
        if not (marks := possible_marks([cell, *below])):
            return
        first, *numbers = to_floats([cell, *below], max(marks)).tolist()
        low, high = min(numbers), max(numbers)
        alike.append(2 * low - high <= first <= 2 * high - low)
    if any(alike) and alike.count(True) >= alike.count(False):
        raise DataError(
            f"line {line} looks like data, not like column names.\n"
            f"Give the {len(header)} names, as in --names y,age,site, "
            "or pass --skip 0 if that line does hold them."
        )


def refuse_rows_under_header(rows: Sequence[Row], options: FileOptions) -> None:
    """Units, or a survey's questions, would turn every column of numbers into labels."""
    wordy = list(takewhile(lambda row: not _has_number(row[2]), rows[:_MOST_UNDER_HEADER]))
    if not wordy:
        return
    missing = _missing(options)
    columns = _columns(rows[len(wordy) :], missing)

    def words_over_numbers(row: Row) -> list[str]:
        pairs = list(zip(map(tidy, row[2]), columns, strict=False))
        if any(cell in below for cell, below in pairs):  # It shares a label with the data.
            return []
        cells = (cell for cell, below in pairs if len(below) > 1 and possible_marks(below))
        return [cell for cell in cells if cell not in missing and not _MISTYPED_NUMBER.match(cell)]

    if not (odd := list(takewhile(words_over_numbers, wordy))):
        return
    line, word = odd[0][0], words_over_numbers(odd[0])[0][:LONGEST_QUOTE]
    what = "the row" if len(odd) == 1 else f"the {len(odd)} rows"
    where = "at the top" if options.names else "under the header"
    flag = f"--skip {odd[-1][1]}" if options.names else f"--skip-under {len(odd)}"
    raise DataError(
        f"{what} {where} {'is' if len(odd) == 1 else 'are'} not data: "
        f"line {line} has {word!r} above numbers.\n"
        f"Pass {flag} to start below, or --skip-under 0 to read every row."
    )


def _has_number(cells: Sequence[str]) -> bool:
    return any(is_number(cell.strip()) for cell in cells)


def _missing(options: FileOptions) -> set[str]:
    return {"", *MISSING_MARKERS, *map(tidy, options.na)}


def _columns(rows: Sequence[Row], missing: Collection[str]) -> list[list[str]]:
    """The cells that each column has in these rows."""
    columns = zip(*(cells for _, _, cells in rows), strict=False)
    return [[cell for cell in map(tidy, column) if cell not in missing] for column in columns]
