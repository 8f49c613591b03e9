"""Simulated slides, drawn from real profiles: without cancer, of nothing else, and with a tumour in normal tissue."""

from collections.abc import Iterator

import anndata as ad
import cases
import numpy as np
import pandas as pd
from _data import read
from _spots import composition, draw, field, section
from tissue import by_symbol

SIDE, DEPTH = 20, 3000


def thinned(samples: ad.AnnData, shares: np.ndarray, rng: np.random.Generator) -> ad.AnnData:
    """Simulate spots that draw their reads from real bulk samples, in spots x samples shares."""
    profiles = samples.to_df().to_numpy(float)
    amounts = shares * DEPTH * rng.lognormal(0, 0.3, (len(shares), 1))
    return section(draw(amounts, profiles / profiles.sum(axis=1, keepdims=True), rng), samples.var_names, SIDE)


def from_bulk(cohort: str, n_slides: int, rng: np.random.Generator) -> Iterator[tuple[ad.AnnData, ad.AnnData]]:
    """Yield a slide of five normal samples, and the same with a tumour that makes up `obs["tumour"]` of each spot."""
    bulk = by_symbol(read(cohort))
    is_normal = bulk.obs["sample_type"].str.contains("(?i)normal")
    normals, tumours = np.flatnonzero(is_normal), np.flatnonzero(~is_normal & (bulk.obs["purity_absolute"] > 0.6))
    for tumour in rng.choice(tumours, n_slides, replace=False):
        rows, shares = rng.choice(normals, 5, replace=False), composition(SIDE, 5, 2, rng)
        share = np.clip(0.2 + 0.8 * field((SIDE, SIDE), 1, 3, rng), 0, 1)
        mixed = thinned(bulk[[tumour, *rows]], np.hstack([share, (1 - share) * shares]), rng)
        mixed.obs["tumour"], mixed.uns["purity"] = share.ravel(), bulk.obs["purity_absolute"].iloc[tumour]
        yield thinned(bulk[rows], shares, rng), mixed


def of_states(source: str, malignant: str, seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    """Return a slide of one held-out cancer and blends of normal states, across platforms, and the states left."""
    case = cases.mixture(source, malignant, fold=seed % 2, platform=cases.platform_effect(), n=1 + seed, seed=seed)
    rng = np.random.default_rng(seed)
    shares = composition(SIDE, len(case.types), 2, rng) * rng.lognormal(0, 1, len(case.types))
    shares[:, case.types.index(malignant)] *= 4
    shares /= shares.sum(axis=1, keepdims=True)
    spots = thinned(ad.AnnData(case.expected[-1], var=case.bulk.var), shares, rng)
    spots.obsm["truth"] = pd.DataFrame(shares, spots.obs_names, case.types)
    return spots, case.cells


def pure_cancer(n_slides: int, rng: np.random.Generator) -> Iterator[ad.AnnData]:
    """Yield slides of two breast cancer cell lines each."""
    lines = read("bulk/breast_cell_lines")
    lines = lines[lines.obs["malignant"] & (lines.to_df().sum(axis=1) > 1e6)]
    for rows in rng.permutation(lines.n_obs)[: 2 * n_slides].reshape(-1, 2):
        yield thinned(lines[rows], composition(SIDE, 2, 3, rng), rng)
