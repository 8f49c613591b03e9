"""Save tiny references and results, with what each getter returns, for later versions to open.

Run it once for each format version: `python scripts/make_format_fixtures.py`. A released version's files are never
made again, since tests/test_stored_formats.py exists to prove that they still open.
"""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd

import unbulk as ub
from unbulk._core.results import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / f"format_{FORMAT_VERSION}"
ODD_TYPE = "T/NK (CD8+)"
TYPES = {"Cancer": "Cancer", "Fibroblast": "Fibroblast", "Endothelial": "Fibroblast"}
PAIRS = pd.DataFrame({"ligand": ["HGF", "CXCL12", "CD274"], "receptor": ["MET", "CXCR4", "PDCD1"]})
PRISM, TUMERIC, SPOTS, REFERENCE = "prism.h5ad", "tumeric.h5mu", "spots.zarr.zip", "reference.h5ad"
GENOMES, PROJECTED = "copy_number.h5ad", "projected.h5ad"
SLIDES = {"gene": ["MET", "MET"], "compartment": ["Tumor", "Stroma"], "value": [2, 1]}
N_GENES, N_KEPT_ROWS = 600, 8
CALLS = [
    (REFERENCE, "validation", [], {}),
    (REFERENCE, "validation", [], {"kind": "pairs"}),
    (REFERENCE, "validation", [], {"kind": "mixtures"}),
    *((file, "fractions", [], {"key": key}) for file, key in [(PRISM, "prism"), (PRISM, "paper"), (SPOTS, "prism")]),
    (PRISM, "fractions", [], {"key": "prism", "of": "cells"}),
    (PRISM, "fraction_intervals", [], {"key": "prism"}),
    *((PRISM, name, [], {"key": "prism", "level": "state"}) for name in ("fractions", "fraction_intervals")),
    *((PRISM, name, [], {"key": "given"}) for name in ("fractions", "mean_profiles", "reliability")),
    (PRISM, "composition", [], {"key": "of_states"}),
    (PRISM, "differential", [], {"kind": "gene_sets"}),
    *((file, name, [], {}) for file in (PRISM, PROJECTED) for name in ("programs", "niches")),
    (SPOTS, "niches", [], {}),
    (SPOTS, "niches", [], {"summary": True}),
    *((GENOMES, "copy_number", [table], {}) for table in ("arms", "errors", "windows")),
    (TUMERIC, "mean_profiles", [], {"intervals": True}),
    (TUMERIC, "slide_concordance", [SLIDES], {}),
    (PRISM, "profiles", [ODD_TYPE], {"key": "prism"}),
    (PRISM, "mean_profiles", [], {"key": "prism", "group": "after"}),
    (PRISM, "reliability", [], {"key": "prism"}),
    (PRISM, "unexplained_genes", [], {"key": "prism"}),
    *((PRISM, name, [], {}) for name in ("composition", "crosstalk", "differential", "enrichment", "specificity")),
    *((PRISM, name, [], {}) for name in ("survival", "variance_explained")),
    (PRISM, "rank_genes_groups", [], {}),
    (PRISM, "signatures", [ODD_TYPE], {"key": "signatures"}),
    (PRISM, "signatures", ["Cancer"], {"key": "subtypes"}),
    (PRISM, "survival_data", ["hypoxia"], {}),
    *((TUMERIC, name, [], {}) for name in ("purity", "fractions", "crosstalk")),
    (TUMERIC, "profiles", ["cancer"], {"normalize": False}),
    (TUMERIC, "mean_profiles", [], {"group": "basal"}),
    (TUMERIC, "contrasts", ["basal"], {}),
    (TUMERIC, "crosstalk_contrasts", ["basal"], {}),
    (TUMERIC, "crosstalk", [], {"by": "sample"}),
    *((SPOTS, name, [], {}) for name in ("spatial_crosstalk", "region_contrasts", "ligrec", "fraction_intervals")),
    (SPOTS, "spatial_scatter", [], {"gene": "CD3D"}),
    (SPOTS, "spatial_support", [PAIRS.to_dict("list")], {}),
]


def merged_type(label: str) -> str:
    """Keep three types, to keep the files small."""
    return TYPES.get(label, ODD_TYPE)


def choose_genes(bulk: ad.AnnData) -> pd.Index:
    """Take every seventh gene, the pairs' genes, and a few of each gene set."""
    named = [
        *PAIRS.to_numpy().ravel(),
        "CD3D",
        *(gene for genes in bulk.uns["gene_sets"].values() for gene in genes[:6]),
    ]
    return bulk.var_names[bulk.var_names.isin(named) | (np.arange(bulk.n_vars) % 7 == 0)]


def fit_prism(bulk: ad.AnnData, reference: ad.AnnData, sets: dict[str, list[str]]) -> ad.AnnData:
    """Make three decompositions, and run every tool that takes a decomposition of bulk samples."""
    bulk = bulk.copy()
    ub.tl.prism(bulk, reference, groupby="phase")
    ub.tl.crosstalk(bulk, pairs=PAIRS, n_bootstraps=20)
    ub.tl.composition(bulk, "phase", reference="before", patient_key="patient")
    ub.tl.composition(bulk, "phase", reference="before", level="state", key_added="of_states")
    ub.tl.differential(bulk, "phase", reference="before", patient_key="patient", gene_sets=sets)
    ub.tl.programs(bulk, n=2)
    ub.tl.niches(bulk, n=2)
    ub.tl.specificity(bulk, markers={ODD_TYPE: ["CD3D"]})
    ub.tl.variance_explained(bulk)
    ub.tl.enrichment(bulk, sets, min_genes=3, min_reliability=0, n_permutations=20)
    ub.tl.signatures(bulk, sets, parts=[ODD_TYPE])
    ub.tl.subtypes(bulk, {name: sets[name] for name in ("basal", "luminal")})
    ub.tl.survival(bulk, "os_time", "os_event", features="signatures", patient_key="patient")
    ub.tl.prism(bulk, reference, model="paper", profiles=False, key_added="paper")
    ub.tl.from_fractions(bulk, ub.get.fractions(bulk, key="prism"), malignant="Cancer", profiles=False)
    return bulk


def fit_tumeric(bulk: ad.AnnData) -> md.MuData:
    """Estimate purity from simulated variants and a given column, then run TUMERIC and score its crosstalk."""
    rng, purity = np.random.default_rng(0), bulk.obs["true_purity"][~bulk.obs["normal"]].repeat(30)
    snvs = pd.DataFrame({"sample": purity.index, "chromosome": "1", "position": 1 + np.arange(len(purity))})
    snvs = snvs.assign(depth=100, alt_count=rng.binomial(100, purity / 2))
    data = ub.pp.assemble(bulk)
    ub.tl.purity(data, snvs=snvs, estimates="dna_purity", methods=["purbayes"])
    ub.tl.tumeric(data, groupby="subtype", normal="normal", n_bootstraps=20)
    ub.tl.crosstalk(data, pairs=PAIRS, n_bootstraps=20)
    return data


def fit_spots(genes: pd.Index, reference: ad.AnnData) -> ad.AnnData:
    """Run the spatial tools on three small sections, and the tools for single cells on their spots."""
    spots = ub.datasets.simulated_sections(n_sections=3, side=8, n_genes=N_GENES, n_cells=20)[0][:, genes].copy()
    del spots.obsm["true_fractions"]
    ub.tl.prism(spots, reference, library_key="section", min_counts=20)
    ub.tl.regions(spots, threshold=0.4)
    ub.tl.spatial_crosstalk(spots, pairs=PAIRS)
    ub.tl.niches(spots, n=2)
    ub.pp.scale_factors(spots)
    ub.tl.cluster(spots, n_clusters=2)
    return spots


def fit_genomes() -> ad.AnnData:
    """Estimate copy number in three of the shipped tumours, which takes all genes, and keep a few."""
    tumours = ub.datasets.endometrial_cohort()["rna"][:3]
    tumours = ad.AnnData(tumours.to_df(), uns={"expression_unit": tumours.uns["expression_unit"]})
    return ub.tl.copy_number(tumours, copy=True)[:, :50].copy()


def tables(result: object) -> list[pd.DataFrame]:
    """Turn what any getter returns into tables. tests/test_stored_formats.py does the same."""
    if isinstance(result, dict):
        return [pd.DataFrame(value) for name, value in result.items() if name != "params"]
    return [result.to_df()] if isinstance(result, ad.AnnData) else list(result) if type(result) is tuple else [result]


def excerpt(table: pd.DataFrame) -> dict[str, object]:
    """Keep a table's length, and some of its rows."""
    rows = np.unique(np.linspace(0, len(table) - 1, N_KEPT_ROWS).astype(int))
    kept = table.iloc[rows]
    columns = {str(name): column.tolist() for name, column in kept.items()}
    return {"length": len(table), "rows": rows.tolist(), "index": list(map(str, kept.index)), "columns": columns}


def save(data: ad.AnnData | md.MuData, name: str) -> None:
    """Write an object in the format that its name says. HDF5 is mostly padding at this size, so it is gzipped."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / name.removesuffix(".zip")
        if name.endswith(".zip"):
            data.write_zarr(path)
            shutil.make_archive(str(FOLDER / path.name), "zip", path)
        else:
            data.write(path)
            (FOLDER / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def main() -> None:
    """Fit, save, and record the getters' answers as they were before saving."""
    if missing := set(ub.get.__all__) - {getter for _, getter, _, _ in CALLS}:
        raise SystemExit(f"Add a line to CALLS for {sorted(missing)}.")
    bulk, cells = ub.datasets.simulated_tumours(n_samples=36, n_normals=3, n_genes=N_GENES, n_cells=600)
    genes, sets = choose_genes(bulk), {name: members[:6] for name, members in bulk.uns["gene_sets"].items()}
    reads = bulk.obsm["true_fractions"].T.groupby(merged_type).sum().T
    bulk = ad.AnnData(bulk[:, genes].X.copy(), bulk.obs.drop(columns=["site", "age", "stage"]), bulk.var.loc[genes, []])
    tumours = bulk[~bulk.obs["normal"]].copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).map(merged_type)
    reference = ub.pp.reference(
        cells[:, genes], "cell_type", patient_key="patient", state_key="cell_state", malignant="Cancer"
    )
    frozen = ub.pp.freeze_reference(reference, tumours)
    objects = {
        PRISM: fit_prism(tumours, reference, sets),
        TUMERIC: fit_tumeric(bulk),
        SPOTS: fit_spots(genes, reference),
        REFERENCE: ub.tl.validate_reference(reference, n_folds=2, n_mixtures=40, copy=True),
        "frozen.h5ad": frozen,
    }
    objects[GENOMES] = fit_genomes()
    objects[PROJECTED] = ub.tl.project(ub.tl.prism(tumours[:4], frozen, copy=True), objects[PRISM], copy=True)
    calls = []
    for file, getter, arguments, options in CALLS:
        given = [pd.DataFrame(value) if isinstance(value, dict) else value for value in arguments]
        found = [excerpt(table) for table in tables(getattr(ub.get, getter)(objects[file], *given, **options))]
        calls.append({"file": file, "getter": getter, "arguments": arguments, "options": options, "tables": found})
    columns = objects[SPOTS].obs[["regions", "regions_distance", "cluster", "scale_factor"]]
    expected = {
        "calls": calls,
        "spot_columns": excerpt(columns),
        "true_shares": reads.iloc[0].to_dict(),
        "frozen_shares": ub.get.fractions(ub.tl.prism(tumours[:1], frozen, copy=True)).iloc[0].to_dict(),
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, data in objects.items():
        save(data, name)
    (FOLDER / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    main()
