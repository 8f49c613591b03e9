import numpy as np
import pytest

from unbulk._differential.null import drifts, null_spread, without_drifts
from unbulk._differential.scores import Scores


def scores_of(changes, se, df=100.0):
    """Scores of genes that are each made by the first of two types."""
    n_genes = len(changes)
    information = np.tile(np.diag([1.0, 1e-6]), (n_genes, 1, 1)) / se**2
    score = information[:, :, 0] * changes[:, None]
    ones, squares = np.ones((n_genes, 2)), df - 1 + (changes / se) ** 2
    return Scores(score, information, squares, df * ones[:, 0], ones[:, 0], ones, ones * [1, 0], ones)


@pytest.mark.parametrize("drift", [0.0, -0.3])
def test_a_drift_of_all_of_a_types_genes_is_told_from_changes_of_some(drift):
    rng = np.random.default_rng(0)
    planted = np.r_[np.resize([1.0, 1.0, -1.0], 300), np.zeros(700)]
    scores = scores_of(planted + rng.normal(drift, np.hypot(0.08, drift / 2), 1000), se=0.08)
    assert ((scores.any_change()[300:] < 0.05).mean() > 0.5) == (drift != 0)
    found = drifts(scores, 1.0)
    assert found == pytest.approx([drift, 0], abs=0.03)
    small = without_drifts(scores, found).any_change() < 0.05
    assert small[:300].all() and 0.02 < small[300:].mean() < 0.08


def test_wide_statistics_are_put_down_to_the_shares_only_as_far_as_these_are_in_error():
    scores = scores_of(np.random.default_rng(0).normal(0, 0.1 * np.sqrt(2.5), 4000), se=0.1)
    assert null_spread(scores, np.zeros(2)) == 1.5
    assert null_spread(scores, np.full(2, 0.3)) == pytest.approx(2.5, rel=0.1)
