"""Each kind of variable in SQL, given what each of its columns or levels is worth."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formpen.coding.bases import Basis, Polynomials
from formpen.coding.smoothing_splines import CyclicSplines
from formpen.coding.variables import Factor
from formpen.data.bands import closes_right, in_bands
from formpen.results.sql.arithmetic import Arithmetic, Value
from formpen.results.sql.writer import Writer, any_of, case, is_null, less, number, polynomial
from formpen.syntax.banding import is_banding
from formpen.syntax.grouping import is_nesting

# One side of a nested group's label, in which a backslash marks the colons that are its own.
_SIDE = re.compile(r":((?:\\.|[^:\\])*)", re.DOTALL)


class Levels:
    """Finds a row's level of a factor."""

    def __init__(self, factor: Factor, arithmetic: Arithmetic) -> None:
        node, self._factor = factor.node, factor
        self._edges: list[str] = []
        labels = [[label] for label in factor.answers]
        if is_banding(node):
            self._sides = [arithmetic.number(node.arguments[0])]
            below = f"{self._sides[0].sql} {'<=' if closes_right(node) else '<'}"
            self._edges = [f"{below} {number(edge)}" for edge in node.breaks or ()]
            self._bands = factor.recoding(in_bands(node, np.zeros(0)))[:-1].tolist()
        elif is_nesting(node):
            self._sides = list(map(arithmetic.label, node.operands))
            labels = [
                [re.sub(r"\\(.)", r"\1", side) for side in _SIDE.findall(f":{label}")]
                for label in factor.answers
            ]
        else:
            self._sides = [arithmetic.label(node)]
        literal = arithmetic.columns.literal
        self._keys = [
            [literal(label, side.kind) for label, side in zip(own, self._sides, strict=True)]
            for own in ([] if is_banding(node) else labels)
        ]
        self.missing = any_of(is_null(side.sql) for side in self._sides)
        self.undefined = any_of(side.undefined for side in self._sides)

    def choose(self, results: Sequence[str], unseen: str, gap: str) -> str:
        """`results` has one for each answer."""
        if is_banding(self._factor.node):
            *inner, last = ([*results, unseen][level] for level in self._bands)
            chosen = case(zip(self._edges, inner, strict=True), last)
        else:
            pairs = zip(self._keys, results, strict=True)
            chosen = _nested(self._sides, [pair for pair in pairs if pair[1] != unseen], unseen)
            if gap == unseen:
                return chosen
        return case([(self.missing, gap)], chosen)

    def outside(self, known: np.ndarray) -> str:
        """The condition that a row has a label, and it is none of the answers that are `known`."""
        if is_banding(self._factor.node):
            flags = [str(int(not is_known)) for is_known in known]
            return "" if known.all() else f"({self.choose(flags, '1', '0')} = 1)"
        (side,) = self._sides
        listed = [
            key for (key,), is_known in zip(self._keys, known, strict=True) if key and is_known
        ]
        return f"({side.sql} NOT IN ({', '.join(listed)}))" if listed else f"NOT {self.missing}"


def _nested(sides: Sequence[Value], results: list[tuple[list[str], str]], otherwise: str) -> str:
    if not sides:
        return results[0][1]
    groups: dict[str, list[tuple[list[str], str]]] = {}
    for keys, result in results:
        groups.setdefault(keys[0], []).append((keys[1:], result))
    branches = ((key, _nested(sides[1:], group, otherwise)) for key, group in groups.items())
    return case(branches, otherwise, of=sides[0].sql)


class Pieces:
    """Writes combinations of a basis's columns as a polynomial between each two of its joints."""

    def __init__(self, basis: Basis, x: str, writer: Writer) -> None:
        if isinstance(basis, Polynomials):
            centres, norms = np.split(basis.knots, [basis.degree])
            starts, widths, joints = centres[:1], norms[1:2], np.zeros(0)
            knots = np.r_[(centres - starts) / widths, norms[0], norms[1:] / widths]
            self._powers = [replace(basis, knots=knots).original()]
        else:
            joints = basis.joints
            span = np.ptp(joints)
            starts, widths = joints[:-1], np.diff(joints)
            degrees = [basis.degree] * len(starts)
            if isinstance(basis, CyclicSplines):
                turns = writer.call("FLOOR", f"{less(x, joints[0])} / {number(span)}")
                x, joints = f"({x} - {number(span)} * {turns})", joints[1:-1]
            else:
                # Beyond its outer joints, every basis is straight.
                starts, widths = np.r_[joints[0], joints], np.r_[-span, widths, span]
                degrees = [1, *degrees, 1]
            pieces = zip(starts, widths, degrees, strict=True)
            self._powers = [_interpolated(basis, *piece) for piece in pieces]
        self._edges = [f"{x} < {number(joint)}" for joint in joints]
        self._shares = [
            f"({less(x, start)} / {number(width)})"
            for start, width in zip(starts, widths, strict=True)
        ]

    def curve(self, coefficients: np.ndarray) -> str:
        pieces = zip(self._shares, self._powers, strict=True)
        *inner, last = (polynomial(share, powers @ coefficients) for share, powers in pieces)
        return case(zip(self._edges, inner, strict=True), last)


def _interpolated(basis: Basis, start: float, width: float, degree: int) -> np.ndarray:
    """(degree + 1, columns) coefficients of the powers of (x - start) / width."""
    # Chebyshev's points, between which a polynomial strays least.
    x = start + width * (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
    powers = np.vander((x - start) / width, increasing=True)
    return np.linalg.solve(powers, basis.evaluate(x).T)
