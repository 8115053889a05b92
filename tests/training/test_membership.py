import numpy as np
import pytest
import scipy.sparse as sp
from helpers import blobs
from scipy.spatial.distance import cdist

from duelsvm import SVC, density_membership


def test_a_case_to_check_by_hand():
    # The balls of radius 0.1 hold aa, aaa, aab, ab and b. Rounding puts 0.3 just outside one.
    memberships = density_membership([[0.1], [0.2], [0.1 + 0.2], [0.4], [9]], list("aaabb"), 0.1)
    np.testing.assert_allclose(memberships, [2 / 3, 1, 2 / 3 * 2 / 3, 1 / 2, 1])


@pytest.mark.parametrize("n_features", [2, 20])
@pytest.mark.parametrize("as_input", [np.asarray, sp.csr_array])
def test_it_matches_brute_force_on_repeated_rows(n_features, as_input):
    X, y, _ = blobs(120, 3, n_features, 2.0)
    X, weights = X.round(), np.arange(120) % 3 + 1
    rows, labels = X.repeat(weights, axis=0), y.repeat(weights)
    distances = cdist(rows, rows)
    ball = distances <= np.median(np.sort(distances)[:, 10]) * (1 + 1e-9)
    same = (ball & (labels[:, None] == labels)).sum(axis=1)
    expected = same / [same[labels == label].max() for label in labels] * same / ball.sum(axis=1)
    np.testing.assert_allclose(density_membership(as_input(rows), labels), expected)
    weighted = density_membership(as_input(X), y, sample_weight=weights)
    np.testing.assert_allclose(weighted.repeat(weights), expected)


def test_the_radius_stays_positive_among_duplicates():
    X, y = np.repeat([[0.0], [1.0]], 5000, axis=0), np.repeat([0, 1], 5000)
    np.testing.assert_allclose(density_membership(X, y), 0.5)


def test_wrong_labels_get_low_memberships_which_act_as_weights():
    X, y, fresh = blobs(400, 3, 4, 0.4)
    y[:20] = (y[:20] + 1) % 3
    memberships = density_membership(X, y)
    assert np.median(memberships[:20]) < np.median(memberships[20:]) / 10
    fuzzy, weighted = (
        SVC(gamma=1, membership="density").fit(X, y),
        SVC(gamma=1).fit(X, y, memberships),
    )
    np.testing.assert_array_equal(fuzzy.decision_function(fresh), weighted.decision_function(fresh))
