"""How a random effect is held among terms: its groups are a variable with a coding of their own."""

from typing import TypeGuard

from formpen.syntax import tree

# No formula can call it; (1|g) is the way to write it.
RANDOM = "random"


def is_nesting(node: tree.Node) -> TypeGuard[tree.Operation]:
    """Whether a variable is the groups a:b of (1|a/b)."""
    return isinstance(node, tree.Operation) and set(node.operators) == {":"}
