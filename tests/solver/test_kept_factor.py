"""The factor that is updated as members come and go gives the step of a fresh solve."""

from types import SimpleNamespace

import numpy as np
import pytest

from formpen.solver.kernels import kept_factor

ROWS, COLUMNS = 14, 24


@pytest.mark.parametrize("seed", range(3))
def test_steps_match_numpy_as_members_come_and_go(monkeypatch, seed):
    # The functions run as Python here, which has no pointers.
    monkeypatch.setattr(kept_factor, "at", lambda values, start: values[start:])
    random = np.random.default_rng(seed)
    columns, sizes = random.normal(size=(COLUMNS, ROWS)), random.uniform(0.5, 2, COLUMNS)
    hessian = columns @ columns.T * np.outer(sizes, sizes)
    model = SimpleNamespace(
        factored=True,
        state_size=ROWS,
        factor=columns.ravel(),
        begin=np.arange(COLUMNS) * ROWS,
        size=sizes,
        diagonal=hessian.diagonal(),
    )
    kept = kept_factor.KeptFactor(
        room=COLUMNS,
        size=np.zeros(1, int),
        member=np.zeros(COLUMNS, int),
        stiffness=np.zeros(COLUMNS),
        triangle=np.zeros(COLUMNS**2),
        block=np.zeros(kept_factor.BLOCK * ROWS),
        place=np.zeros(COLUMNS, int),
    )
    is_in, stiffness = np.zeros(COLUMNS, bool), random.uniform(0.01, 0.1, COLUMNS)
    for turn in range(20):
        is_in ^= random.random(COLUMNS) < 0.25
        stiffness = stiffness * (2 if turn % 7 == 6 else 1)
        size = len(members := np.flatnonzero(is_in))
        active = SimpleNamespace(
            member=members,
            fused=np.full(COLUMNS, -1),
            bend=np.zeros(size),
            stiffness=stiffness[members],
            descent=random.normal(size=size),
            step=np.zeros(size),
            vectors=np.zeros((5, COLUMNS)),
            singular=1e-12,
        )
        assert kept_factor.suits(model, kept, active, size)
        assert (kept.size[0] == 0) == (turn == 0 or turn % 7 == 6)
        kept_factor.solve_by_kept(model, kept, active, size)
        whole = hessian[np.ix_(members, members)] + np.diag(active.stiffness)
        np.testing.assert_allclose(whole @ active.step, active.descent, atol=1e-9)

    # The tie-breaker's curvature falls with each λ, and must not cost the factor.
    active.stiffness = 1e-6 * model.diagonal[members]
    assert kept_factor.suits(model, kept, active, size)
    kept_factor.solve_by_kept(model, kept, active, size)
    active.stiffness = 0.9 * active.stiffness
    assert kept_factor.suits(model, kept, active, size)
    assert kept.size[0] == size
