import gc

import pytest

import formpen
from formpen.collector import collector_paused


@pytest.mark.parametrize("was_running", [True, False])
def test_a_fit_leaves_the_collector_as_it_was(was_running):
    (gc.enable if was_running else gc.disable)()
    try:
        formpen.fit("mpg ~ weight", formpen.datasets.cars())
        assert gc.isenabled() == was_running
    finally:
        gc.enable()


def test_the_collector_runs_again_after_an_interruption():
    def interrupted():
        assert not gc.isenabled()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), collector_paused():
        interrupted()
    assert gc.isenabled()
