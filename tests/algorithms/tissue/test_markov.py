import numpy as np
import pytest
from scipy.special import softmax

from voxlearn.algorithms.tissue.markov import States, label_sites
from voxlearn.algorithms.volumes.lattice import Lattice


def plain_mean_field(evidence, mask, spacing, mixes, strength, sweeps):
    """The textbook update, with the expectation taken over each neighbour's states."""
    cost = ((mixes[:, None] - mixes) ** 2).sum(2) / 2 * strength / 6
    steps = {axis: step for axis, step in enumerate(spacing) if mask.shape[axis] > 1}
    beliefs = np.zeros_like(evidence)
    for _ in range(sweeps + 1):
        padded = np.pad(beliefs, [(0, 0)] + [(1, 1)] * 3)
        around = sum(
            np.roll(padded, side, axis + 1) * (min(steps.values()) / step) ** 2
            for axis, step in steps.items()
            for side in (-1, 1)
        )[:, 1:-1, 1:-1, 1:-1]
        beliefs = softmax(evidence - np.tensordot(cost, around, 1), axis=0) * mask
    return np.tensordot(np.eye(mixes.shape[1])[mixes.argmax(1)].T, beliefs, 1)


@pytest.mark.parametrize("shape", [(9, 14, 11), (1, 30, 41), (20, 1, 7)])
def test_sweeps_equal_the_textbook_update(shape):
    rng = np.random.default_rng(0)
    mask, spacing = rng.random(shape) < 0.8, (0.5, 1.0, 1.5)
    mixes = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.75, 0.25, 0], [0, 0.25, 0.75]])
    states = States(rng.normal(size=(5, 2)), rng.normal(size=5), mixes)
    values = rng.normal(size=(2, *shape)).astype(np.float32)
    lattice = Lattice(mask, spacing)
    features = lattice.zeros(np.float32, 2)
    lattice.box(features)[...] = values

    labelling = label_sites(lattice, features, states, strength=6, sweeps=3)

    evidence = np.tensordot(states.slopes, values, 1) + states.intercepts[:, None, None, None]
    expected = plain_mean_field(evidence, mask, spacing, mixes, 6, 3)
    np.testing.assert_allclose(lattice.box(labelling.probabilities()), expected, atol=1e-4)
    np.testing.assert_array_equal(lattice.box(labelling.labels), (expected.argmax(0) + 1) * mask)
