"""The shared bootstrap, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from optscout.performance.bootstrap import estimate


def test_a_means_interval_is_scipys():
    values = np.random.default_rng(0).exponential(size=60)
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert estimate(values) == pytest.approx((values.mean(), *theirs), rel=0.04)


def test_copies_within_a_group_are_no_further_evidence():
    values = np.random.default_rng(1).normal(size=12)
    copied = estimate(values.repeat(9), np.arange(12).repeat(9))
    assert copied == pytest.approx(estimate(values))
    assert np.isnan(estimate(values, np.zeros(12))[1:]).all()


def test_five_values_cover_their_mean_about_as_often_as_claimed():
    rng = np.random.default_rng(0)
    covered = [low < 0 < high for _, low, high in map(estimate, rng.normal(size=(200, 5)))]
    assert 0.91 < np.mean(covered) < 0.99
