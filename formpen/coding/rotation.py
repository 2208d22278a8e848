"""Other columns for the same span, orthonormal over the rows, so that shrinking favours no shape.

Each function takes the Gram matrix of some columns, and returns combinations of them. Where the
rows cannot tell all the columns apart, the combinations left over are 0.
"""

import numpy as np

# A combination with less than this share of its columns' mean squares is rounding in the Gram.
_NEGLIGIBLE = 1e-11


def gram_schmidt(gram: np.ndarray) -> np.ndarray:
    """Each column less what those before it explain."""
    found = np.zeros_like(gram)
    for j, column in enumerate(np.eye(len(gram))):
        # The second pass removes what rounding left of the first.
        for _ in range(2):
            column = column - found @ (found.T @ gram @ column)
        if (square := column @ gram @ column) > _NEGLIGIBLE * gram[j, j] > 0:
            found[:, j] = column / np.sqrt(square)
    return found


def demmler_reinsch(gram: np.ndarray, roughness: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The straight line, then ever rougher curves: eigenvectors of the roughness against the Gram.

    `line` is the combination that has no roughness. It is given since, with very uneven knots,
    rounding hides the difference between it and the smoothest curve.
    """
    found, white = np.zeros_like(gram), whitened(gram, roughness)
    if not (white.size and line @ gram @ line > 0):
        return found
    curves = white @ np.linalg.qr(white.T @ gram @ line[:, None], "complete")[0][:, 1:]
    found[:, 0] = line / np.sqrt(line @ gram @ line)
    found[:, 1 : white.shape[1]] = curves @ np.linalg.eigh(curves.T @ roughness @ curves)[1]
    return found


def whitened(gram: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """As many orthonormal combinations as the rows can tell apart."""
    sizes = np.sqrt(np.diag(gram).clip(min=0))
    sizes[sizes == 0] = 1
    squares, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
    seen, axes = squares > _NEGLIGIBLE, axes / sizes[:, None]
    white, unseen = axes[:, seen] / np.sqrt(squares[seen]), axes[:, ~seen]
    if unseen.size and white.size:
        # Of all curves with the same values at the rows, take the smoothest.
        bent = unseen.T @ roughness
        amounts = np.linalg.lstsq(bent @ unseen, bent @ white)[0]
        # Towards a very far outlier, that one swings so wide that its values at the rows are lost
        # in rounding.
        if np.abs(amounts).max() ** 2 * _NEGLIGIBLE < 1:
            white -= unseen @ amounts
    return white
