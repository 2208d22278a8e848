"""Numbers and labels, written for reading."""

import math

from formpen.text.display import display_width, printable

# Outside 0.0001 to 9,999,999, an exponent is shorter and easier to read than the digits.
SMALLEST_POWER, MOST_DIGITS = -4, 7
# R's marks, by the p-value that they lie below.
STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
# Larger whole numbers may not be exact.
_LARGEST_WHOLE = 1e15


def number(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with an exponent only at the extremes."""
    if value == 0 or not math.isfinite(value):
        return "0" if value == 0 else "" if math.isnan(value) else str(value)
    power = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if not SMALLEST_POWER <= power < MOST_DIGITS:
        return f"{value:.{digits - 2}e}" if digits > 3 else f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - power - (power < 0 and digits > 3), 0)}f}"


def p_value(value: float) -> str:
    return (
        "" if math.isnan(value) else "<0.0001" if value < 10.0**SMALLEST_POWER else f"{value:.4f}"
    )


def stars(value: float) -> str:
    return next((mark for limit, mark in STARS if value < limit), "")


def shorten(text: str, width: int) -> str:
    """Printable and at most `width` wide; the end is kept, since labels often differ there."""
    text = printable(text)
    if display_width(text) <= width:
        return text
    head, tail = text[: width * 3 // 5], text[-max(width - width * 3 // 5 - 1, 1) :]
    while display_width(head + tail) >= width and head:
        head, tail = (head[:-1], tail) if len(head) > len(tail) else (head, tail[1:])
    return f"{head}…{tail}"


def count_or_number(value: float, digits: int) -> str:
    """Whole where it is a count, or has its digits before the point."""
    is_whole = value.is_integer() or abs(value) >= 10**digits
    return f"{value:,.0f}" if is_whole and abs(value) < _LARGEST_WHOLE else number(value, digits)
