from itertools import combinations

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import xlogy

import unbulk as ub
from unbulk._prism.cells.clustering import agglomerate


def pure(n, depth, n_types=3):
    """Simulate pure samples. Each further type raises another tenth of the genes about fivefold."""
    rng = np.random.default_rng(0)
    profiles = np.tile(rng.dirichlet(np.ones(500)), (n_types, 1))
    for index in range(1, n_types):
        raised = rng.random(500) < 0.1 * index
        profiles[index, raised] *= rng.lognormal(1.6, 0.4, raised.sum())
    obs = pd.DataFrame({"type": np.arange(n) % n_types, "scale": rng.lognormal(0, 0.4, n)}).rename(index=str)
    means = depth * profiles[obs["type"]] * obs[["scale"]].to_numpy() * rng.gamma(50, 1 / 50, (n, 500))
    return ad.AnnData(sparse.csr_matrix(rng.poisson(means)), obs=obs)


@pytest.mark.parametrize(("n", "depth", "tolerance"), [(2, 1e6, 0.05), (30, 1e6, 0.05), (400, 2000, 0.1)])
def test_scale_factors_ignore_the_perturbed_genes(n, depth, tolerance):
    samples = pure(n, depth)
    ub.pp.scale_factors(samples)
    error = np.log(samples.obs["scale_factor"] / samples.obs["scale"]).std()
    assert error < tolerance and error < np.log(samples.X.sum(axis=1).A1 / samples.obs["scale"]).std() / 3
    assert samples.obs["scale_factor"].mean() == pytest.approx(1)


def test_one_sample_and_a_nearly_empty_one():
    assert ub.pp.scale_factors(pure(1, 1e6), copy=True).obs["scale_factor"].item() == 1
    samples = pure(10, 1e6, n_types=1)
    counts = samples.X.toarray()
    counts[0] = np.random.default_rng(0).binomial(counts[0], 2e-4)
    samples.X = counts
    ub.pp.scale_factors(samples)
    ratios = samples.obs["scale_factor"] / samples.obs["scale"]
    assert ratios.iloc[0] / ratios.iloc[1] == pytest.approx(2e-4, rel=0.25)


def test_merges_equal_a_search_of_all_pairs():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(1, 5, 9)
    sums = rng.poisson(np.outer(sizes, np.ones(12)) * rng.gamma(1, 2, (9, 12)))

    def deviance(rows):
        return (
            2
            * xlogy(sums[rows], sums[rows] / np.outer(sizes[rows], sums[rows].sum(0) + 1e-99) * sizes[rows].sum()).sum()
        )

    clusters = {row: [row] for row in range(9)}
    for pair, cost in zip(*agglomerate(sums, sizes), strict=True):
        added = {
            (a, b): deviance(clusters[a] + clusters[b]) - deviance(clusters[a]) - deviance(clusters[b])
            for a, b in combinations(clusters, 2)
        }
        assert tuple(pair) == min(added, key=added.get) and cost == pytest.approx(min(added.values()))
        clusters[pair[0]] += clusters.pop(pair[1])


@pytest.mark.parametrize(("n", "depth", "n_types"), [(300, 1000, 1), (300, 1000, 4), (12, 1e6, 3)])
def test_bic_finds_the_true_types(n, depth, n_types):
    cells = pure(n, depth, n_types)
    ub.tl.cluster(cells)
    assert cells.uns["cluster"]["n_clusters"] == n_types == len(cells.obs.groupby(["cluster", "type"], observed=True))


def test_every_storage_gives_the_same_and_an_empty_cell_keeps_its_row(tmp_path):
    cells = pure(90, 1000)
    cells.X = sparse.csr_matrix(cells.X.multiply(np.arange(90)[:, None] != 4))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    others = [ad.AnnData(cells.X.toarray()), ad.AnnData(da.from_array(cells.X.toarray(), chunks=40))]
    others.append(ad.read_h5ad(tmp_path / "cells.h5ad", backed="r"))
    for data in (cells, *others):
        ub.pp.scale_factors(data)
        ub.tl.cluster(data, scale_key="scale_factor")
    assert cells.obs[["scale_factor", "cluster"]].isna().sum().tolist() == [1, 1]
    assert cells.obs["cluster_status"].iloc[4] == "no reads"
    for other in others:
        pd.testing.assert_frame_equal(other.obs[["scale_factor", "cluster"]], cells.obs[["scale_factor", "cluster"]])


@pytest.mark.filterwarnings("ignore:The reference has one donor")
def test_unlabelled_cells_make_a_reference_and_a_plot(round_trip):
    cells = pure(120, 1000)
    ub.pp.scale_factors(cells)
    ub.tl.cluster(cells, n_clusters=2)
    reference = ub.pp.reference(cells, "cluster", scale_key="scale_factor")
    assert set(reference.obs["cell_type"]) == {"0", "1"}
    curve, cut = ub.pl.cluster(round_trip(cells)).lines
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == 3 and cut.get_xdata() == [2]


def test_bad_input():
    cells = pure(20, 1000)
    logged = ad.AnnData(cells.X.astype(float).log1p(), layers={"counts": cells.X})
    for tool in (ub.tl.cluster, ub.pp.scale_factors):
        with pytest.raises(ValueError, match="layer='counts'"):
            tool(logged)
    with pytest.raises(ValueError, match="alpha"):
        ub.pp.scale_factors(cells, alpha=50)
    with pytest.raises(ValueError, match="from 1 to 19"):
        ub.tl.cluster(cells, n_clusters=20)
    with pytest.raises(ValueError, match="positive number"):
        ub.tl.cluster(cells, scale_key="type")
    with pytest.raises(ValueError, match="at least 4 cells"):
        ub.tl.cluster(cells[:3].copy())
