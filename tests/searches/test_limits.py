"""Oversized inputs are refused under a memory cap. checks/limits.py also times them."""

import sys

import pytest

import formpen
from formpen import limits

if sys.platform != "linux":
    pytest.skip("the memory cap needs Linux", allow_module_level=True)

from checks.limits import OVERSIZED, REFUSAL_MEGABYTES, capped

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize("name", OVERSIZED)
def test_refused_before_the_memory_is_taken(name):
    outcome = capped(OVERSIZED[name], REFUSAL_MEGABYTES)
    assert outcome.ending == "refused", outcome


def test_the_cap_holds():
    assert capped(lambda: lambda: bytearray(2**30), REFUSAL_MEGABYTES).ending == "MemoryError"


def test_nesting_is_allowed_up_to_its_limit():
    def nested(depth):
        return "y ~ " + "block(a, b, " * depth + "c" + ")" * depth

    assert str(formpen.parse(nested(limits.NESTING))) == nested(limits.NESTING)
    with pytest.raises(formpen.FormulaError, match="nested"):
        formpen.parse(nested(limits.NESTING + 1))
