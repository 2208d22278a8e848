"""`factor(y) ~` says that y holds classes. The data say how many, and so which family it is."""

import itertools
from dataclasses import replace

from formpen.coding.variables import learn_factor
from formpen.data.columns import columns_of, read_labels
from formpen.data.frame import Frame
from formpen.data.label_counts import Finder, LabelCounts
from formpen.errors import FormulaError
from formpen.families import FAMILIES
from formpen.fitting.parsing import Parsed, parse_terms
from formpen.formula.respelling import marked_as_classes
from formpen.syntax import options, tree


def with_classes_stated(parsed: Parsed) -> Parsed:
    """As in R, the first level is the one that the others are measured against."""
    formula, request = parsed.formula, parsed.request
    mark = marked_as_classes(formula.response)
    if mark is None:
        return parsed
    spec, frame = parsed.spec, request.frame
    assert spec.response is not None
    assert isinstance(formula.response, tree.Call)
    given = options.read_options(mark, {"levels": options.labels, "ref": options.label})
    pieces = frame.pieces(columns_of(frame, [spec.response]))
    found = pieces.total(_label_counts, spec.response).settled()
    factor = learn_factor(Finder(pieces.map(_whole)), spec.response, found, given.get("levels"))
    classes = list(itertools.compress(factor.answers, factor.rows))
    if "ref" in given:
        first = factor.levels[factor.position(given["ref"], "ref", mark.span)]
        classes.sort(key=lambda label: label != first)
    is_ordered = found.ordered and not given
    family = spec.family or (
        "binomial" if len(classes) <= 2 else "ordinal" if is_ordered else "multinomial"
    )
    if not FAMILIES[family]().has_classes:
        problem = f"a {family} response is a number, not a factor."
        raise FormulaError(problem, mark.span, f"Write {family}({spec.response}).")
    settings = () if mark is formula.response else formula.response.options
    labels = tuple(map(_written, classes))
    if family == "binomial":
        if len(labels) == 2 and "event" not in spec.family_settings:
            settings += (tree.Option("event", labels[1]),)
    elif given:
        settings += (tree.Option("levels", tree.Items(labels)),)
    stated = tree.Call(family, (spec.response,), settings, span=formula.response.span)
    return parse_terms(replace(formula, response=stated), request)


def _label_counts(frame: Frame, node: tree.Node) -> LabelCounts:
    return LabelCounts.of(read_labels(frame, node))


def _whole(frame: Frame) -> tuple[Frame, None]:
    return frame, None


def _written(label: str) -> tree.Node:
    is_plain_number = isinstance(label, options.Numeral) and label.isdigit()
    return tree.Number(str(label)) if is_plain_number else tree.String(str(label))
