import pytest
from hypothesis import settings
from samples import clinic

pytest.register_assert_rewrite("matrices", "oracle")

# No deadline: the first example may wait for numba to compile.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return clinic()
