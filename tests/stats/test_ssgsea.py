import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from unbulk._stats.ssgsea import membership, ssgsea


def oracle(shared_data, name, **options):
    return pd.read_csv(shared_data / "oracles" / name, sep="\t", keep_default_na=False, **options)


def score(expression, sets, **options):
    positions = [np.flatnonzero(expression.index.isin(genes)) for genes in sets]
    return ssgsea(expression.to_numpy().T, membership(positions, len(expression)), **options)


@pytest.mark.parametrize("case", ["ov", "ties"])
def test_equals_estimate(shared_data, case):
    expression = oracle(shared_data, f"estimate/{case}_expression.tsv.gz", index_col=0)
    expression = expression[expression.index.isin(oracle(shared_data, "estimate/common_genes.tsv")["symbol"])]
    sets = oracle(shared_data, "estimate/gene_sets.tsv").groupby("set", sort=False)["symbol"].agg(list)
    expected = oracle(shared_data, f"estimate/{case}_scores.tsv")[sets.index]
    np.testing.assert_allclose(score(expression.sort_index(), sets, ties="order"), expected, atol=1e-8)


def test_equals_the_running_sum():
    values = np.random.default_rng(0).normal(size=(1, 60))
    inside = np.arange(60) % 7 == 0
    order = np.argsort(-values[0])
    hits = np.where(inside, rankdata(values[0]) ** 0.75, 0)[order]
    running = np.cumsum(hits) / hits.sum() - np.cumsum(~inside[order]) / (~inside).sum()
    assert ssgsea(values, membership([np.flatnonzero(inside)], 60), exponent=0.75) == pytest.approx(running.sum())


def test_tied_genes_may_come_in_any_order():
    rng = np.random.default_rng(0)
    expression = pd.DataFrame(rng.poisson(1.0, (200, 3)))
    shuffled = expression.sample(frac=1, random_state=0)
    np.testing.assert_allclose(score(expression, [range(20)]), score(shuffled, [range(20)]))


def test_what_cannot_be_scored_is_nan():
    values = np.array([[1.0, 2, 3], [1, np.nan, 3]])
    scores = ssgsea(values, membership([np.array([2, 2]), np.array([]), np.arange(3)], 3))
    np.testing.assert_allclose(scores, [[1.5, np.nan, np.nan], [np.nan] * 3])
