"""Time and peak memory of the fit, the programmes and the niches: `python benchmarks/programs_speed.py [SPOTS]`.

The spots are simulated from the breast atlas, with two programmes planted in the cancer cells.
"""

import sys

import numpy as np
from _measure import measure
from _spots import breast_states, composition, draw, field, section, type_profiles

import unbulk as ub


def main(n_spots: int = 50_000, n_slides: int = 10, depth: int = 2000) -> None:
    """Run the chain once, with a layer for each of the eight types."""
    rng, (states, reference) = np.random.default_rng(0), breast_states()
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
    print(f"{spots.n_obs} spots x {spots.n_vars} genes, {spots.X.nnz / 1e6:.0f} million non-zeros, {n_slides} slides")
    with measure("tl.prism"):
        ub.tl.prism(spots, reference, library_key="section")
    with measure("tl.programs"):
        ub.tl.programs(spots)
    with measure("tl.niches"):
        ub.tl.niches(spots)
    found = ub.get.programs(spots).to_df()
    best = [found.corrwith(spots.obs.assign(level=level)["level"]).max() for level in levels.T]
    print(f"{found.shape[1]} programmes; r with the planted ones: {best[0]:.2f}, {best[1]:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
