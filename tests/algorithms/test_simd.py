import numpy as np

from voxlearn.algorithms.simd import exp32, exp64, log32, log64


def test_exp_and_log_agree_with_numpy():
    powers = np.linspace(-80, 80, 4001, dtype=np.float32)
    values = np.exp(powers.astype(float))
    np.testing.assert_allclose([exp32(power) for power in powers], values, rtol=3e-7)
    values = values.astype(np.float32)
    np.testing.assert_allclose([log32(value) for value in values], np.log(values.astype(float)), rtol=3e-7)


def test_exp_stays_positive_and_finite():
    assert 0 < exp32(np.float32(-1e30)) < exp32(np.float32(1e30)) < np.inf


def test_double_precision_agrees_with_numpy():
    powers = np.linspace(-700, 700, 4001)
    np.testing.assert_allclose([exp64(power) for power in powers], np.exp(powers), rtol=1e-15)
    np.testing.assert_allclose([log64(value) for value in np.exp(powers)], powers, rtol=1e-15, atol=2e-16)
