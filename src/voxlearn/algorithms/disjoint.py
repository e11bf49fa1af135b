"""Disjoint sets as an array of parents. A set's root is its lowest member."""

from voxlearn.algorithms.arrays import Indices, unsigned
from voxlearn.runtime.jit import kernel


@kernel(inline=True)
def root_of(parents: Indices, member: int) -> int:
    """The root of a member's set. Halves the path to it."""
    while parents[unsigned(member)] != member:
        parents[unsigned(member)] = member = parents[unsigned(parents[unsigned(member)])]
    return member


@kernel(inline=True)
def unite(parents: Indices, one: int, other: int) -> bool:
    """Join two members' sets, and say whether they were apart."""
    one, other = root_of(parents, one), root_of(parents, other)
    parents[unsigned(max(one, other))] = min(one, other)
    return one != other


@kernel
def unite_pairs(parents: Indices, ones: Indices, others: Indices) -> None:
    """Join the sets of each pair."""
    for pair in range(len(ones)):
        unite(parents, ones[pair], others[pair])


@kernel
def flatten(parents: Indices) -> None:
    """Make each member's parent its root."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]
