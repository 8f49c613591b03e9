"""Every later tool, getter and plot works on shares that were measured elsewhere."""

import warnings

import pandas as pd
import pytest

import unbulk as ub

# These read what only a reference can tell.
NEEDS_A_REFERENCE = "no errors of its fractions|no gene excess|misfit"


@pytest.fixture(scope="module")
def given(analysed):
    """The bulk and the spots, with their fits replaced, and each later tool run again."""
    bulk, spots = (analysed[name].copy() for name in ("prism", "spots"))
    sets, pairs = bulk.uns["gene_sets"], pd.DataFrame({"ligand": ["HGF", "CXCL12"], "receptor": ["MET", "CXCR4"]})
    by_phase = {"reference": "before", "patient_key": "patient"}
    shares = bulk.obsm["true_fractions"].assign(Absent=0.0).iloc[1:]
    steps = [
        (bulk, "crosstalk", [], {"pairs": pairs, "n_bootstraps": 20}),
        (bulk, "composition", ["phase"], by_phase),
        (bulk, "differential", ["phase"], by_phase),
        (bulk, "specificity", [], {}),
        (bulk, "variance_explained", [], {}),
        (
            bulk,
            "enrichment",
            [sets],
            {"groupby": "subtype", "min_genes": 3, "min_reliability": 0, "n_permutations": 20},
        ),
        (bulk, "signatures", [sets], {"parts": "Cancer"}),
        (bulk, "programs", [], {"n": 2}),
        (bulk, "niches", [], {"n": 2}),
        (bulk, "subtypes", [], {}),
        (bulk, "survival", ["os_time", "os_event"], {"features": "my_signatures"}),
        (spots, "regions", [], {"threshold": 0.4}),
        (spots, "spatial_crosstalk", [], {"pairs": pairs, "library_key": "section"}),
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of cohorts this small
        ub.tl.from_fractions(bulk, shares, malignant="Cancer", groupby="phase", key_added="my_prism")
        ub.tl.from_fractions(spots, spots.obsm["true_fractions"], malignant="Cancer", key_added="my_prism")
        for data, tool, arguments, options in steps:
            getattr(ub.tl, tool)(data, *arguments, **options, key_added=f"my_{tool}")
    return {"prism": bulk, "spots": spots}


def test_every_getter_and_plot_reads_it(given, reader, request):
    name, read = reader
    if name not in given:
        pytest.skip("reads no decomposition, or only TUMERIC's")
    if request.node.callspec.id in ("get.fraction_intervals", "get.unexplained_genes", "pl.misfit"):
        with pytest.raises(KeyError, match=NEEDS_A_REFERENCE):
            read(given[name])
    else:
        assert read(given[name]) is not None


def test_its_malignant_share_is_a_purity(given):
    bulk = given["prism"][1:].copy()
    with pytest.warns(UserWarning, match="calibrated on DNA"):
        ub.tl.purity(bulk, estimates="my_prism", methods=[])
    assert bulk.obs["purity"].corr(bulk.obs["true_purity"]) > 0.9
