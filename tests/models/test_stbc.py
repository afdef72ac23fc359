import numpy as np

from models import stbc


def test_only_an_error_beyond_the_threshold_is_carried_forward_and_only_to_later_days():
    forecasts, actual = np.full(5, 100.0), np.array([103.0, 110, 111, 100, 100])
    assert stbc.corrected(forecasts, actual, 0.05).tolist() == [100, 100, 110, 110, 100]


def test_a_drifting_bias_is_corrected():
    actual = np.linspace(100, 150, 200)
    forecasts = np.minimum(actual, 110)
    threshold = stbc.evolve_threshold(forecasts, actual, seed=0)
    assert np.mean((stbc.corrected(forecasts, actual, threshold) - actual) ** 2) < 0.1


def test_an_unbiased_forecast_is_never_corrected():
    actual = 100 + np.random.default_rng(0).normal(0, 1, 300)
    assert stbc.evolve_threshold(np.full(300, 100.0), actual, seed=0) == stbc.NEVER


def test_crossed_forecasts_are_sorted():
    assert stbc.uncrossed(np.array([[10.0, 11, 9]])).tolist() == [[11, 9, 10]]
