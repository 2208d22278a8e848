"""Comments, and Stata's interactions, which would pass for them."""

import re

from formpen.errors import FormulaError, Span

# Quotations and comments are matched so that the marks inside them are passed over.
PASSED_OVER = r"""(["'`])(?:\\.|(?!\1)[^\\])*+\1?|#[^\n]*"""
# The range holds the accents and vowel marks that a name may end in.
_TOUCHING = re.compile(r"(?<=[\w`)\u0300-\u1fff])##?(?=[\w`(])")
_STATA_PREFIX = re.compile(r"^(c|i|i?b\d+)\.")


def refuse_stata_interaction(text: str) -> None:
    for found in re.finditer(PASSED_OVER, text, re.DOTALL) if "#" in text else ():
        if mark := _TOUCHING.match(text, found.start()):
            raise FormulaError(
                f"{mark[0]!r} between names is Stata's interaction, but here it would start "
                "a comment.",
                Span(text, *mark.span()),
                f"{_translation(text, mark)} For a comment, put a space before the #.",
            )


def _translation(text: str, mark: re.Match[str]) -> str:
    before = re.split(r"[^\w.]", text[: mark.start()])[-1]
    after = re.split(r"[^\w.#]", text[mark.end() :])[0].split("#")
    written = [before, *filter(None, after)] if before and after[0] else ["a", "b"]
    names = [_STATA_PREFIX.sub("", name) for name in written]
    crossed = mark[0] == "##"
    if len(set(names)) == 1:
        powers = [names[0], *(f"I({names[0]}^{k})" for k in range(2, len(names) + 1))]
        return f"Write {' + '.join(powers) if crossed else powers[-1]}."
    advice = f"Write {':'.join(names)} for the interaction alone"
    advice += f", or {' * '.join(names)} for the main effects too."
    if factor := next((name for name in written if name.startswith("i.")), None):
        advice += f" If its levels are numbers, {factor} is dummy({factor[2:]})."
    return advice
