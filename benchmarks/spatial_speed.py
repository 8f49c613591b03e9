"""Time and peak memory on spots: `python benchmarks/spatial_speed.py [SPOTS [SLIDES [COUNTS]]]`.

The spots are simulated from the breast atlas, with two programmes planted in the cancer cells. Another process draws
them and this one reads them from a file, as a user would, so that the simulation's memory is not counted.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
from _measure import measure
from _spots import breast_states, composition, draw, field, section, type_profiles

import unbulk as ub


def simulate(path: Path, n_spots: int = 50_000, n_slides: int = 10, depth: int = 2000) -> None:
    """Write the spots, with the programmes' levels in `obsm["planted"]`."""
    rng, states = np.random.default_rng(0), breast_states()[0]
    profiles, side = type_profiles(states) * rng.lognormal(0, 0.8, states.n_vars), int(np.ceil(np.sqrt(n_spots)))
    profiles /= profiles.sum(axis=1, keepdims=True)
    cancer = list(states.obs["cell_type"].cat.categories).index(states.uns["malignant"])
    shares = composition(side, len(profiles), 3, rng) * np.where(np.arange(len(profiles)) == cancer, 6, 1)
    amounts = depth * shares / shares.sum(axis=1, keepdims=True) * rng.lognormal(-0.08, 0.4, (side**2, 1))
    # A programme is drawn as a further type, made of 60 of the cancer cells' genes.
    levels, members = field((side, side), 2, 4, rng), np.zeros((2, states.n_vars))
    members[[[0], [1]], rng.choice(np.argsort(-profiles[cancer])[50:1000], (2, 60), replace=False)] = 1
    members *= profiles[cancer]
    amounts = np.hstack([amounts, amounts[:, [cancer]] * members.sum(axis=1) * np.exp(levels)])
    counts = draw(amounts, np.vstack([profiles, members / members.sum(axis=1, keepdims=True)]), rng)
    spots = section(counts, states.var_names, side)
    spots.obs["section"] = (np.arange(spots.n_obs) * n_slides // spots.n_obs).astype(str)
    spots.obsm["planted"] = levels
    spots.write_h5ad(path)


def main(*sizes: int) -> None:
    """Run the chain once, with a layer for each of the eight types."""
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        pool.submit(simulate, path := Path(folder, "spots.h5ad"), *sizes).result()
        spots, reference = ad.read_h5ad(path), breast_states()[1]
    print(f"{spots.n_obs} spots x {spots.n_vars} genes, {spots.X.nnz / 1e6:.0f} million non-zeros")
    with measure("tl.prism"):
        ub.tl.prism(spots, reference, library_key="section")
    for step in (ub.tl.programs, ub.tl.niches, ub.tl.regions, ub.tl.spatial_crosstalk):
        with measure(f"tl.{step.__name__}"):
            step(spots)
    found = ub.get.programs(spots).to_df()
    best = [found.corrwith(spots.obs.assign(level=level)["level"]).max() for level in spots.obsm["planted"].T]
    print(f"{found.shape[1]} programmes; r with the planted ones: {best[0]:.2f}, {best[1]:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
