"""Where the table is in a file's lines: its separator, its header and its rows.

Arrow splits the cells, but cannot pass over empty rows or say on which line of the file a row is.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from formpen.cli.files.header import (
    Row,
    refuse_data_as_header,
    refuse_rows_under_header,
    refuse_title,
)
from formpen.cli.files.numbers import is_number
from formpen.cli.files.options import FileOptions
from formpen.data.spellings import tidy
from formpen.errors import DataError
from formpen.text.phrases import LONGEST_QUOTE, counted

_SEPARATORS = {",": "','", ";": "';'", "\t": "tab", "|": "'|'"}
_SAMPLE_ROWS = 50  # More than any title has lines, and read in no time.
_QUOTED_NA = re.compile(rb'"NA"(?<!""NA")(?!")')
_QUOTED = re.compile(rb'"[^"]*(?:"|$)')
_BARE_WORD = re.compile(rb"\b[A-Za-z]+")
_R_CONSTANTS = {b"NA", b"NaN", b"Inf", b"TRUE", b"FALSE"}


class NoRows(DataError):
    """No fault in one file of a folder."""


@dataclass(frozen=True)
class FileLayout:
    """A table whose rows all have a cell for each name. An unnamed column's name is empty."""

    separator: str
    names: list[str]
    body: bytes  # the rows of data alone
    line_numbers: Sequence[int]  # where each of them starts in the file
    first_rows: list[list[str]]
    last_row: list[str]
    gaps: Sequence[int] = ()  # lines among the rows that are empty or repeat the header
    quotes_labels: bool = False  # as R does, which leaves bare only the NA that is missing


def find_layout(text: bytes, options: FileOptions) -> FileLayout:
    """`text` is UTF-8, and its lines end in a line feed."""
    skip = options.skip or 0
    separator = options.sep or _choose_separator(text, skip)
    if separator == " ":
        text = text.replace(b"\t", b" ")
    header, header_line, header_end, first_rows = _find_header(text, separator, options)
    *_, body = text.split(b"\n", header_end)
    names = list(options.names or header)
    if header and _has_row_labels(header, first_rows, body, separator):
        names.insert(0, "")
    width = _table_width(names, first_rows)
    if options.names and not any(len(cells) == width for cells in first_rows):
        raise DataError(
            f"--names gives {counted(len(names), 'name')}, "
            f"but the first row has {counted(len(first_rows[0]), 'cell')}."
        )
    names = [tidy(name) for name in (names + [""] * width)[:width]]

    quoted = _quotes_labels(header_line, body, separator)
    if quoted:
        # A space keeps "NA" apart from NA, and is tidied away later.
        text = text[: len(text) - len(body)] + (body := _QUOTED_NA.sub(b'"NA "', body))
    if count := _count_regular_rows(body, header_line, separator, width):
        last_line = body[body.rfind(b"\n", 0, -1) + 1 :]
        for _, _, last_row in _rows(last_line, 0, separator):
            numbers = range(header_end + 1, header_end + 1 + count)
            return FileLayout(separator, names, body, numbers, first_rows, last_row, (), quoted)

    lines = io.BytesIO(text).readlines()
    kept, padded = io.StringIO(), _has_padding(body, separator)
    writer = csv.writer(kept, delimiter=separator)
    line_numbers: list[int] = []
    gaps: list[int] = []
    last_row, end = header, header_end
    for first, last, cells in _rows(text + b"\n", header_end, separator):
        if cells == header:  # Files that were joined end to end repeat it.
            continue
        if first < min(last, len(lines)):
            _refuse_swallowed_rows(lines[first - 1 : last], first, separator, width)
        if len(cells) != width:
            raise _uneven_row(first, lines[first - 1].decode(), len(cells), width)
        if first > end + 1:
            gaps.extend(range(end + 1, first))
        if last > len(lines):  # Only an open quote takes in the line that was added.
            raise DataError(f"a quote on line {first} is never closed.\nClose it or remove it.")
        if padded or first < last:
            writer.writerow(cells)
        else:
            kept.write(lines[first - 1].decode())
        line_numbers.append(first)
        last_row, end = cells, last
    if not line_numbers:
        raise NoRows("the file has no rows of data.")
    body = kept.getvalue().encode()
    return FileLayout(separator, names, body, line_numbers, first_rows, last_row, gaps, quoted)


def _find_header(
    text: bytes, separator: str, options: FileOptions
) -> tuple[list[str], bytes, int, list[list[str]]]:
    """Its cells and line, both empty if it has none; the lines above the data; the first rows."""
    end, header, header_line = options.skip or 0, list[str](), b""
    if not options.names and (sample := _sample(text, end, separator)):
        if options.skip is None:
            refuse_title(sample)
            refuse_data_as_header(sample, options)
        _, end, header = sample[0]
        header_line = next(islice(io.BytesIO(text), end - 1, None)).removesuffix(b"\n")
    under = islice(_rows(text, end, separator), options.skip_under or 0)
    end = max((last for _, last, _ in under), default=end)
    rows = [row for row in _sample(text, end, separator) if row[2] != header]
    if not rows:
        skips = {"--skip": options.skip, "--skip-under": options.skip_under}
        after = " and ".join(f"{flag} {count}" for flag, count in skips.items() if count)
        raise NoRows(f"the file has no rows of data{after and ' after '}{after}.")
    if options.skip_under is None:
        refuse_rows_under_header(rows, options)
    return header, header_line, end, [cells for _, _, cells in rows]


def _quotes_labels(header_line: bytes, body: bytes, separator: str) -> bool:
    """Whether every name is in quotes, and so is every word in the first rows."""
    marks = separator.encode() + b" "
    if _QUOTED.sub(b"", header_line).strip(marks):
        return False
    first_lines = b"".join(islice(io.BytesIO(body), _SAMPLE_ROWS))
    return set(_BARE_WORD.findall(_QUOTED.sub(b"", first_lines))) <= _R_CONSTANTS


def _has_padding(lines: bytes, separator: str) -> bool:
    """Arrow takes neither a run of spaces for one separator, nor a quote after a space for one."""
    return separator == " " or (b" " in lines and b' "' in lines.replace(b'"NA "', b'"'))


def _count_regular_rows(body: bytes, header_line: bytes, separator: str, width: int) -> int:
    """The number of lines if each is plainly one whole row, else 0.

    Most large files pass, and this is ten times as quick as splitting them row by row.
    """
    if _has_padding(body, separator):
        return 0
    mark = separator.encode()
    content = bytes(set(range(256)) - set(mark + b'"\n'))
    # Quotes that pair up between two separators cannot hide one.
    skeleton = body.translate(None, content).replace(b'""', b"")
    count = len(skeleton) // width
    if skeleton != (mark * (width - 1) + b"\n") * count:
        return 0
    blank = rb'(?:[ \t"%b]|\xc2\xa0)*+\n' % re.escape(mark)
    skipped = rb"(?:%b|%b\n)" % (blank, re.escape(header_line))
    return 0 if re.match(skipped, body) or re.search(rb"\n" + skipped, body) else count


def _rows(text: bytes, skip: int, separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    lines: Iterator[str] = islice(io.TextIOWrapper(io.BytesIO(text), "utf-8"), skip, None)
    if separator == " ":  # Spaces that pad a line's end start no cell.
        lines = (line.rstrip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last = skip
    try:
        for cells in reader:
            first, last = last + 1, skip + reader.line_num
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield first, last, cells
    except csv.Error as error:
        raise DataError(
            f"line {last + 1} starts a cell that is too long to read ({error}).\n"
            "Look there for a quote that is never closed."
        ) from error


def _sample(text: bytes, skip: int, separator: str) -> list[Row]:
    return list(islice(_rows(text, skip, separator), _SAMPLE_ROWS))


def _choose_separator(text: bytes, skip: int) -> str:
    """The separator that splits the most rows and, of those, splits them most evenly."""
    scores = {}
    for separator in _SEPARATORS:
        widths = [len(cells) for _, _, cells in _sample(text, skip, separator) if len(cells) > 1]
        if widths:
            scores[separator] = (len(widths), max(Counter(widths).values()))
    if _is_spaced(text, skip, max(scores.values(), default=(0, 0))[0]):
        return " "
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        flags = " or ".join(f"--sep {_SEPARATORS[separator]}" for separator in best)
        raise DataError(f"more than one character could be what separates cells.\nPass {flags}.")
    return best[0] if best else ","


def _is_spaced(text: bytes, skip: int, rival: int) -> bool:
    """Whether spaces split more than `rival` rows, and not just the words of a title or a name."""
    rows = [cells for _, _, cells in _sample(text, skip, " ") if len(cells) > 1]
    return (
        len(rows) > max(rival, 1)
        and 2 * sum(any(map(is_number, cells)) for cells in rows) >= len(rows)
        and not any(cell.endswith((",", ";", "|")) for cells in rows for cell in cells)
    )


def _has_row_labels(header: list[str], rows: list[list[str]], body: bytes, separator: str) -> bool:
    """R's `write.table` gives them no cell in the header. Nor has a cell that was split in two."""
    labels = [cells[0] for cells in rows]
    if {len(cells) for cells in rows} != {len(header) + 1} or len(set(labels)) < len(labels):
        return False
    counts = separator == " " and all(map(str.isdecimal, labels))
    spare = not any(cells[-1].strip() for cells in rows)
    return not spare and (separator == "\t" or counts or body.startswith(b'"'))


def _table_width(header: list[str], rows: list[list[str]]) -> int:
    """The header's width, unless only it, or only the rows, end in spare separators."""
    usual = Counter(map(len, rows or [header])).most_common(1)[0][0]
    shared = min(usual, len(header))
    spare = (cell for cells in [header, *rows] for cell in cells[shared:])
    return len(header) if "".join(spare).strip() else usual


def _refuse_swallowed_rows(lines: list[bytes], first: int, separator: str, width: int) -> None:
    """A cell may span lines, but not lines that are whole rows themselves."""
    if all(line.count(separator.encode()) >= width - 1 for line in lines if line.strip()):
        raise DataError(
            f"a quote on line {first} joins the rows up to line {first + len(lines) - 1} "
            "into one cell.\nClose the quote or remove it."
        )


def _uneven_row(number: int, line: str, found: int, width: int) -> DataError:
    advice = (
        "Put quotes around a cell that holds the separator, such as a number with a comma."
        if found > width
        else "Give it a separator for each empty cell, or remove it if it is not data."
    )
    return DataError(
        f"line {number} has {counted(found, 'cell')}, but the header has {width}.\n"
        f"    {line.rstrip()[:LONGEST_QUOTE]}\n"
        f"{advice}\nIf the separator or the header is not the right one, pass --sep or --skip."
    )
