"""Score crosstalk in the spots' neighbourhoods, and compare it between regions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import read_decomposition
from unbulk._core.indicator import indicator
from unbulk._core.inputs import modality, obs_groups, preview, require_choice, require_known
from unbulk._core.results import read_result
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.score import complex_expression, directions, relative_crosstalk
from unbulk._differential.adapter.source import Source
from unbulk._differential.engine import compare
from unbulk._differential.pairs import compare_signals
from unbulk._spatial.adapter.counts import pair_counts, pooled_reads
from unbulk._spatial.adapter.tissue import fitted_tissue, read_slides
from unbulk._spatial.graph import neighbourhoods
from unbulk._spatial.local import mean_products, region_changes, slide_statistics, typical_change
from unbulk._spatial.null import combine_slides
from unbulk._stats.fdr import adjust
from unbulk._stats.ttest import critical_value

if TYPE_CHECKING:
    from collections.abc import Mapping

    from scipy import sparse

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import Pairs, PairSource

KIND = "spatial crosstalk"
PAIR = ["ligand", "receptor"]
TESTS = {"adjusted": "", "colocalization": "coloc_"}  # and the prefixes of their columns
TEST_COLUMNS = ("zscore", "pvalue", "padj")
_LEAST_PATIENTS = 3


def local_crosstalk(
    data: Data,
    decomposition: Decomposition,
    pairs: PairSource,
    *,
    rings: int,
    weighted: bool,
    library_key: str | None,
    mod: str | None,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return what `tl.spatial_crosstalk` stores."""
    adata, parts = decomposition.adata, decomposition.parts
    tissue, graph = fitted_tissue(data, decomposition, library_key, mod)
    # A gene without a single count had no probe, as far as anyone can tell.
    counted = decomposition.gene_table("mean").gt(0).any(axis=1).to_numpy()
    found = resolve_pairs(pairs, adata.var, usable=decomposition.covered & counted)
    spots, ligands, receptors, decoys = pair_counts(decomposition, found, n_jobs=n_jobs)

    pools = neighbourhoods(graph, rings)[spots.reads.any(axis=1)]
    products = mean_products(spots, pools, ligands, receptors, weighted=weighted, n_jobs=n_jobs).reshape(
        len(found.table), -1
    )
    around = neighbourhoods(graph, rings, centre=False)
    adjusted, plain = slide_statistics(spots, around, tissue.slides, ligands, receptors, decoys=decoys, n_jobs=n_jobs)
    tests = found.table.copy()
    for prefix, statistics in zip(TESTS.values(), (adjusted, plain), strict=True):
        zscore, pvalue = combine_slides(*statistics)
        tests[[prefix + name for name in TEST_COLUMNS]] = np.column_stack([zscore, pvalue, adjust(pvalue)])
    tests = tests.assign(n_slides=np.isfinite(adjusted[0]).sum(axis=0), missing="")
    senders, receivers = directions(len(parts), has_normal=False)
    profiles, totals = 1e6 * spots.totals() / spots.reads.sum(axis=0), products.sum(axis=1, keepdims=True)
    scores = {
        "rc": products / np.where(totals > 0, totals, np.nan),
        "magnitude": np.sqrt(products),
        "ligand_means": complex_expression(profiles, ligands)[:, senders],
        "receptor_means": complex_expression(profiles, receptors)[:, receivers],
    }
    return {
        "params": {
            "key": decomposition.key,
            "rings": rings,
            "weighted": weighted,
            "library_key": tissue.library_key,
        },
        "resource": found.resource,
        "parts": parts,
        "malignant": decomposition.malignant,
        "slides": tissue.labels,
        "pairs": pd.concat([tests, found.unmeasured.assign(n_slides=0)], ignore_index=True),
        "scores": scores,
        "slide_zscores": adjusted[0].T,
        "slide_coloc_zscores": plain[0].T,
    }


def compare_regions(
    data: Data,
    result: Mapping[str, Any],
    regions: tuple[str, str],
    *,
    groupby: str,
    patient_key: str,
    pairs: PairSource,
    level: float,
    by_patient: bool,
    mod: str | None,
) -> pd.DataFrame:
    """Return the table that `get.region_contrasts` describes."""
    decomposition = read_decomposition(data, result["params"]["key"], mod=mod)
    slides = read_slides(data, result["params"].get("library_key"), mod)[1]
    units, pools = _paired_regions(data, slides, groupby, patient_key, regions, mod)
    if not by_patient and units.nunique() < _LEAST_PATIENTS:
        raise ValueError(
            f"A test needs {_LEAST_PATIENTS} patients with both {regions[0]!r} and {regions[1]!r} on a slide, but "
            f"there are {units.nunique()}. Spots are not replicates. `by_patient=True` gives the values without a test."
        )
    asked = result["pairs"][PAIR] if pairs is None else pairs
    found = resolve_pairs(asked, decomposition.adata.var, usable=decomposition.covered, report=False)
    values = _patient_values(decomposition, found, units, pools)
    rows = direction_rows(pd.concat([found.table, found.unmeasured[PAIR]]), decomposition.parts)

    def filled(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        return rows.join(pd.DataFrame(columns))

    if by_patient:
        tables = [
            filled({name: table.loc[patient].to_numpy() for name, table in values.items()}).assign(patient=patient)
            for patient in values["log2fc"].index
        ]
        return pd.concat(tables, ignore_index=True)[[*PAIR, "source", "target", "patient", *values]]
    changes, n_patients = values["log2fc"], values["log2fc"].count().to_numpy()
    log2fc, margin = changes.mean().to_numpy(), changes.sem().to_numpy() * critical_value(level, n_patients - 1)
    tests = {"log2fc": log2fc, "lower": log2fc - margin, "upper": log2fc + margin}
    tests |= _test_pools(decomposition, found, units, pools, log2fc)
    tests = {name: np.where(n_patients >= _LEAST_PATIENTS, table.ravel(), np.nan) for name, table in tests.items()}
    means = {name: values[name].mean().to_numpy() for name in ("rc", "rc_reference")}
    table = filled(tests | {"n_patients": n_patients} | means).fillna({"n_patients": 0}).astype({"n_patients": int})
    # A ligand's change gives all its receivers one p-value, so the main direction comes first.
    return table.sort_values(["pvalue", "rc"], ascending=[True, False], kind="stable", ignore_index=True)


def read_spatial_crosstalk(data: Data, key: str | None, mod: str | None) -> Mapping[str, Any]:
    """Return the stored result."""
    return read_result(modality(data, mod), key, KIND, made_by="`tl.spatial_crosstalk`")[1]


def prefix_of_test(result: Mapping[str, Any], test: str) -> str:
    """Return what one test's columns start with."""
    require_choice(test, tuple(TESTS), "test")
    if f"{TESTS[test]}pvalue" not in result["pairs"]:
        raise KeyError("This result was stored without the test of co-localisation. Run `tl.spatial_crosstalk` again.")
    return TESTS[test]


def direction_rows(pairs: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    """Repeat each pair for every direction."""
    senders, receivers = (np.array(parts, str)[side] for side in directions(len(parts), has_normal=False))
    return pairs.merge(pd.DataFrame({"source": senders, "target": receivers}), how="cross")


def _paired_regions(
    data: Data, slides: pd.Series, groupby: str, patient_key: str, regions: tuple[str, str], mod: str | None
) -> tuple[pd.Series, sparse.csr_matrix]:
    """Return the patient of each slide that has both regions, and a matrix that pools each one's two regions."""
    labels, patients = obs_groups(data, groupby, mod=mod), obs_groups(data, patient_key, mod=mod)
    for region in regions:
        require_known(region, list(labels.cat.categories), f"region in obs[{groupby!r}]")
    if regions[0] == regions[1]:
        raise ValueError(f"Compare two different regions, not {preview(regions)}.")
    spots = pd.DataFrame({"patient": patients, "slide": slides, "side": pd.Index(regions).get_indexer(labels)})
    spots["side"] = spots["side"].where(spots["side"] >= 0)
    paired = spots.groupby(["patient", "slide"], observed=True)["side"].transform("nunique") == 2
    used = (paired & spots["side"].notna()).to_numpy()
    if not used.any():
        raise ValueError(f"No slide has both {regions[0]!r} and {regions[1]!r} in obs[{groupby!r}].")
    grouped, codes = spots[used].groupby(["patient", "slide"], observed=True), np.full(len(spots), -1)
    codes[used] = 2 * grouped.ngroup() + spots["side"][used]
    return grouped.size().reset_index()["patient"].astype(str), indicator(codes, 2 * grouped.ngroups)


def _patient_values(
    decomposition: Decomposition, pairs: Pairs, patients: pd.Series, pools: sparse.csr_matrix
) -> dict[str, pd.DataFrame]:
    """Return tables of patients x (pairs and directions), each a mean over the patient's slides."""
    spots, ligands, receptors, decoys = pair_counts(decomposition, pairs)
    counts, reads = spots.pooled(pools)
    with np.errstate(invalid="ignore", divide="ignore"):
        profiles = 1e6 * counts / reads[:, None, :]
    sent, received = (complex_expression(profiles, side) for side in (ligands, receptors))
    # A few abundant genes that rise in one region lower every other gene's CPM there.
    typical = typical_change(counts, reads, decoys)
    changes = [region_changes(counts, reads, side) - typical for side in (ligands, receptors)]
    rc, magnitude = relative_crosstalk(sent, received)[0], np.sqrt(sent[..., :, None] * received[..., None, :])
    values = {
        "log2fc": changes[0][..., :, None] + changes[1][..., None, :],
        "rc": rc[::2],
        "rc_reference": rc[1::2],
        "magnitude": magnitude[::2],
        "magnitude_reference": magnitude[1::2],
    }
    return {
        name: pd.DataFrame(v.reshape(len(v), -1)).groupby(patients, sort=False).mean() for name, v in values.items()
    }


def _test_pools(
    fit: Decomposition, pairs: Pairs, patients: pd.Series, pools: sparse.csr_matrix, changes: np.ndarray
) -> dict[str, np.ndarray]:
    """Test each patient's two regions as paired bulk samples: tables of pairs x senders x receivers."""
    reads = pooled_reads(fit, pools)
    totals = reads.sum(axis=2)
    codes = 2 * pd.factorize(patients)[0].repeat(2) + np.arange(len(reads)) % 2
    # A slide weighs the same in both of its regions, so that slides' differences cancel.
    depths = totals.sum(axis=1).clip(1)
    average = indicator(codes, codes.max() + 1).multiply(np.minimum(depths[::2], depths[1::2]).repeat(2) / depths)
    shares = pd.DataFrame(average @ totals)
    values, sizes = average @ reads.sum(axis=1), shares.sum(axis=1).to_numpy()[:, None]
    rows = np.flatnonzero(sizes > 0)
    # The model's error is common to a pool's spots. Left out, it would let a type's markers pass for changed.
    errors = fit.sample_table("fraction_sd")[fit.parts].median() if fit.has("obsm", "fraction_sd") else 0.0
    source = Source(fit, values / sizes.clip(1), shares / sizes.clip(1), np.broadcast_to(errors, shares.shape))
    genes = source.on_all_genes(compare(source.bulk(rows, 1.0 - rows % 2, rows // 2)).columns)
    profiles = fit.gene_table("mean")[fit.parts].to_numpy()
    changes = changes.reshape(-1, len(fit.parts), len(fit.parts))
    return compare_signals(genes, profiles, pairs.genes[pairs.ligands], pairs.genes[pairs.receptors], changes)
