"""Small objects that hold one result of every kind, each under a key that is not the default."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest

import unbulk as ub

PAIRS = pd.DataFrame({"ligand": ["HGF", "CXCL12"], "receptor": ["MET", "CXCR4"]})
SLIDES = pd.DataFrame({"gene": "MET", "compartment": ["Tumor", "Stroma"], "value": [2, 1]})
BY_PHASE = {"reference": "before", "patient_key": "patient"}
# The object that a getter or plot is tried on, if not "prism", and the arguments that it needs.
CALLS = {
    "get.contrasts": ("tumeric", "basal"),
    "get.crosstalk_contrasts": ("tumeric", "basal"),
    "get.profiles": ("prism", "Cancer"),
    "get.spatial_support": ("spots", PAIRS),
    "get.survival_data": ("prism", "hypoxia"),
    "pl.allele_frequencies": ("genomes", "T0"),
    "pl.crosstalk_contrast": ("tumeric", "basal"),
    "pl.mean_profiles": ("prism", "MET"),
    "pl.pair": ("prism", "HGF", "MET"),
    "pl.purity_fit": ("tumeric", "MET"),
    "pl.purity_surface": ("genomes", "T0"),
    "pl.region_contrast": ("spots", ("HGF", "MET"), ("Fibroblast", "Cancer")),
    "pl.ternary": ("prism", ["Cancer", "Fibroblast", "T cell"]),
    **dict.fromkeys(["get.purity", "pl.purity", "pl.purity_agreement"], ("genomes",)),
    **dict.fromkeys(["get.slide_concordance", "pl.slide_concordance"], ("prism", SLIDES)),
    **dict.fromkeys(["get.copy_number", "pl.copy_number"], ("real",)),
    "pl.specific_genes": ("tumeric",),
    **dict.fromkeys(["get.validation", "pl.validation"], ("reference",)),
    **dict.fromkeys(["get.ligrec", "get.region_contrasts", "get.spatial_crosstalk", "get.spatial_scatter"], ("spots",)),
    **dict.fromkeys(["pl.cluster", "pl.edge_profile", "pl.spatial"], ("spots",)),
}
READERS = {
    f"{package}.{name}": function
    for package in ("get", "pl")
    for name in getattr(ub, package).__all__
    if "key" in inspect.signature(function := getattr(getattr(ub, package), name)).parameters
}


@pytest.fixture(scope="session")
def analysed(genomes):
    """Copy before changing. A new tool gets a line here, and its getters and plots perhaps one in CALLS."""
    bulk, cells = ub.datasets.simulated_tumours(n_samples=36, n_genes=600, n_cells=600)
    spots = ub.datasets.simulated_sections(n_sections=3, side=8, n_genes=600, n_cells=20)[0]
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    prism, tumeric, sets = bulk.copy(), bulk.copy(), bulk.uns["gene_sets"]
    dna = bulk[:5].copy()
    dna.obs_names = genomes[0].index
    real = ub.datasets.endometrial_cohort()["rna"][::10].copy()
    steps = [
        (real, "copy_number", [], {}),
        (prism, "prism", [reference], {"groupby": "phase"}),
        (prism, "crosstalk", [], {"pairs": PAIRS, "n_bootstraps": 20}),
        (prism, "composition", ["phase"], BY_PHASE),
        (prism, "differential", ["phase"], BY_PHASE),
        (prism, "specificity", [], {}),
        (prism, "variance_explained", [], {}),
        (prism, "enrichment", [sets], {"min_genes": 3, "min_reliability": 0, "n_permutations": 20}),
        (prism, "signatures", [sets], {"parts": "Cancer"}),
        (prism, "programs", [], {"n": 2}),
        (prism, "niches", [], {"n": 2}),
        (prism, "subtypes", [], {}),
        (prism, "survival", ["os_time", "os_event"], {"features": "my_signatures"}),
        (dna, "purity", [], {"segments": genomes[1], "snvs": genomes[2], "methods": ["joint", "purbayes"]}),
        (tumeric, "tumeric", ["dna_purity"], {"groupby": "subtype", "n_bootstraps": 20}),
        (tumeric, "crosstalk", [], {"pairs": PAIRS, "n_bootstraps": 20}),
        (spots, "prism", [reference], {"library_key": "section", "min_counts": 20}),
        (spots, "regions", [], {"threshold": 0.4}),
        (spots, "spatial_crosstalk", [], {"pairs": PAIRS}),
        (spots, "cluster", [], {"n_clusters": 2}),
        (reference, "validate_reference", [], {"n_folds": 2, "n_mixtures": 40}),
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of cohorts this small
        for data, tool, arguments, options in steps:
            getattr(ub.tl, tool)(data, *arguments, **options, key_added=f"my_{tool}")
    spots.obs["regions"] = spots.obs["my_regions"]
    assert np.isfinite(prism.obsm["my_prism_fractions"]).all(axis=None)
    return {"prism": prism, "tumeric": tumeric, "genomes": dna, "spots": spots, "reference": reference, "real": real}


@pytest.fixture(params=READERS)
def reader(request):
    """Each getter and plot in turn: the name of the object that it is tried on, and a function of that object."""
    name, *arguments = CALLS.get(request.param, ["prism"])
    return name, lambda data: READERS[request.param](data, *arguments)
