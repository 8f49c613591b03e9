"""Each published method against the output of its original program."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._purity import abscnseq, ascat, purbayes
from unbulk._purity.by_sample import read_genomes
from unbulk._purity.impute import impute_pca

SIMULATED = Path(__file__).parents[1] / "oracles"
REAL_CASES = {"example", "example_cn_only", "sequenza", "stomach"}


@pytest.fixture(params=["sim", "real"])
def kind(request):
    return request.param


@pytest.fixture
def oracle(kind, request):
    """Read a table's simulated cases from the repository, or its real ones from the data folder."""
    folder = SIMULATED if kind == "sim" else request.getfixturevalue("shared_data") / "oracles"

    def read(name):
        table = pd.read_csv(folder / name, sep="\t", dtype={"chrom": str})
        mixed = kind == "real" and "case" in table and "real_" not in name
        return table[table["case"].isin(REAL_CASES)] if mixed else table

    return read


def genomes(segments, snvs=None):
    names = pd.Index(segments["case"].unique())
    return dict(zip(names, read_genomes(names, segments, snvs), strict=True))


def test_abscnseq_finds_the_originals_solutions(oracle):
    starts, solutions = oracle("abscnseq/per_start.tsv.gz"), oracle("abscnseq/solutions.tsv")
    for case, genome in genomes(oracle("abscnseq/segments.tsv"), oracle("abscnseq/snvs.tsv")).items():
        ends = abscnseq.fit_starts(*genome)
        theirs = starts[starts["case"] == case].round({"start_purity": 2, "start_ploidy": 2})
        theirs = theirs.set_index(["start_purity", "start_ploidy"]).reindex(map(tuple, abscnseq.STARTS))
        assert np.isclose(ends[:, :2], theirs[["purity", "ploidy"]], atol=0.01, equal_nan=True).all(1).mean() > 0.99

        # The original gives up on a few starts that converge here.
        ours = abscnseq.rank_solutions(ends[theirs["error"].notna().to_numpy() & ~np.isnan(ends[:, 2])])
        expected = solutions[solutions["case"] == case]
        assert len(ours) == len(expected)
        for row in expected.itertuples():
            purity, ploidy, error, count = ours[np.abs(ours[:, :2] - (row.purity, row.ploidy)).sum(axis=1).argmin()]
            assert (purity, ploidy) == pytest.approx((row.purity, row.ploidy), abs=0.0101)
            assert error == pytest.approx(row.error, rel=1e-3)
            assert abs(count - row.count) <= 5
        if not case.startswith("sim"):
            assert abscnseq.call_abscnseq(*genome).purity == pytest.approx(expected["purity"].iloc[0], abs=0.0101)


def test_purbayes_picks_the_originals_populations(oracle, kind):
    results = oracle(f"purbayes/{kind}_result.tsv")
    for case, rows in oracle(f"purbayes/{kind}_input.tsv").groupby("case"):
        het_vaf = (rows["germline_alt_sum"] / rows["germline_total_sum"]).iloc[0] if case == "germline_bias" else 0.5
        call = purbayes.call_purbayes(np.array(rows["alt"], float), np.array(rows["total"], float), het_vaf=het_vaf)
        runs = results[results["case"] == case]
        assert call.fit == runs["n_pop"].mode()[0]
        assert call.purity == pytest.approx(runs.loc[runs["n_pop"] == call.fit, "median"].mean(), abs=0.01)


def test_ascat_matches_the_originals_fit(oracle):
    results = oracle("ascat/result.tsv").set_index("case")
    grids, copies = oracle("ascat/distance.tsv.gz"), oracle("ascat/copy_number.tsv")
    for case, (segments, _) in genomes(oracle("ascat/segments.tsv")).items():
        expected = results.loc[case]
        fit = ascat.AlleleFit(segments, expected["gamma"])
        purity, psi, goodness = fit.solve()
        assert (min(purity, 1), psi) == pytest.approx((expected["purity"], expected["psi"]), abs=1e-12)
        assert goodness == pytest.approx(expected["goodness_of_fit"], abs=1e-8)
        calls = copies[copies["case"] == case].astype({"chrom": float}).eval("chrom = chrom - 1")
        home = segments.locate(calls["chrom"].to_numpy(), (calls["start"] + calls["end"]).to_numpy() / 2)
        ours = np.column_stack(fit.integer_copies(min(purity, 1), psi))[home]
        np.testing.assert_array_equal(ours, calls[["n_major", "n_minor"]])
        if case in set(grids["case"]):
            grid = grids[grids["case"] == case].pivot(index="psi", columns="rho", values="distance")
            np.testing.assert_allclose(fit.distances(), grid, rtol=1e-8)


def test_segmenting_snps_leads_to_the_originals_purity(oracle, kind):
    results = oracle("ascat/result.tsv").set_index("case")
    probes = (
        oracle("ascat/sim_probes.tsv.gz")
        if kind == "sim"
        else oracle("ascat/sequenza_probes.tsv.gz").assign(case="sequenza")
    )
    segments = ub.pp.read_segments(probes).rename(columns={"sample": "case"})
    ours = {
        case: ascat.call_ascat(genome[0], gamma=results.loc[case, "gamma"])
        for case, genome in genomes(segments).items()
    }
    assert {case: call.purity for case, call in ours.items()} == pytest.approx(
        results.loc[list(ours), "purity"].to_dict(), abs=0.0201
    )
    assert [call.ploidy for call in ours.values()] == pytest.approx(list(results.loc[list(ours), "ploidy"]), abs=0.1)


def test_imputation_matches_the_original(oracle, kind):
    name = "purity" if kind == "sim" else "orange"
    values = oracle(f"imputepca/{name}_input.tsv").iloc[:, 1:].to_numpy()
    settings = oracle(f"imputepca/{name}_completed.tsv").groupby(["ncp", "scale", "method", "threshold"])
    for (n_components, scale, method, tolerance), rows in settings:
        ours = impute_pca(
            values, n_components=n_components, scale=scale, regularise=method == "Regularized", tolerance=tolerance
        )
        np.testing.assert_allclose(ours, rows.iloc[:, 5:], rtol=0, atol=1e-9)
