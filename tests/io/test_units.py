import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._io.expression import expression, linear_expression, read_count_factors
from unbulk._io.species import HUMAN


@pytest.fixture(scope="module")
def lengths(counts):
    return pd.Series(np.random.default_rng(1).integers(500, 8000, len(counts)), index=counts.index)


@pytest.fixture(scope="module")
def linear(counts, lengths):
    cpm = counts / counts.sum() * 1e6
    fpkm = cpm.div(lengths / 1000, axis="index")
    shared_reads = np.random.default_rng(2).uniform(0.8, 1, counts.shape)
    fractional = counts.where(shared_reads > 0.92, counts * shared_reads)
    return {"counts": counts, "fractional": fractional, "cpm": cpm, "fpkm": fpkm, "tpm": fpkm / fpkm.sum() * 1e6}


@pytest.mark.parametrize("decimals", [4, 12])
@pytest.mark.parametrize(
    ("quantity", "unit", "transform"),
    [
        ("counts", "counts", np.positive),
        ("fractional", "counts", np.positive),
        *[(quantity, quantity, np.positive) for quantity in ("cpm", "tpm", "fpkm")],
        *[(q, f"log2({q}+1)", lambda x: np.log2(x + 1)) for q in ("counts", "cpm", "tpm", "fpkm")],
        *[(q, f"log2({q}+0.001)", lambda x: np.log2(x + 0.001)) for q in ("counts", "tpm", "fpkm")],
        ("fractional", "log2(counts+1)", lambda x: np.log2(x + 1)),
        ("counts", "log2(counts+0.5)", lambda x: np.log2(x + 0.5)),
        ("counts", "ln(counts+1)", np.log1p),
        ("cpm", "ln(cpm+1)", np.log1p),
        ("tpm", "log10(tpm+1)", lambda x: np.log10(x + 1)),
    ],
)
def test_units_are_recognised_and_undone(quantity, unit, transform, decimals, linear, lengths):
    bulk = ub.pp.read_bulk(transform(linear[quantity]).round(decimals).assign(length=lengths))
    assert bulk.uns["expression_unit"]["source_unit"] == unit
    np.testing.assert_allclose(bulk.X, linear[quantity].T, rtol=3e-4, atol=2e-4)
    np.testing.assert_array_equal(bulk.X == 0, linear[quantity].T == 0)


def test_doubt_is_an_error_that_asks_for_the_unit(linear, write):
    some = linear["fpkm"][linear["fpkm"].max(axis="columns") < 100][:300]
    for table, unit in ((some, "fpkm"), (np.log2(some + 1), "log2(fpkm+1)")):
        with pytest.raises(ValueError, match="`unit=`"):
            ub.pp.read_bulk(table)
        np.testing.assert_allclose(ub.pp.read_bulk(table, unit=unit).X, some.T, atol=1e-9)
    assert expression(ub.pp.read_bulk(write(some.to_csv(), "liver_FPKM.csv"))).unit == "fpkm"


@pytest.mark.parametrize(
    ("reads", "decimals", "is_clear"), [(1.3e7, 2, True), (2e8, 3, True), (2e8, 2, False), (4e7, 1, False)]
)
def test_rounded_cpm_is_never_taken_for_tpm(reads, decimals, is_clear, human, write):
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 4, (len(human), 1)) * rng.lognormal(0, 0.3, (len(human), 3))
    counts = pd.DataFrame(rng.poisson(reads * shares / shares.sum(axis=0)), human["symbol"], list("ABC"))
    cpm = (counts / counts.sum() * 1e6).round(decimals)
    if not is_clear:
        with pytest.raises(ValueError, match=r"too rounded.*`unit=`"):
            ub.pp.read_bulk(cpm)
        assert expression(ad.AnnData(cpm.T)).unit == "linear"
    bulk = ub.pp.read_bulk(cpm if is_clear else write(cpm.to_csv(), "cpm.csv"))
    assert expression(bulk).unit == expression(bulk[:1]).unit == "cpm"


def test_cpm_of_few_genes_or_of_rounded_values_is_not_tpm(counts):
    few = counts[counts.min(axis="columns") > 100][:12]
    assert expression(ad.AnnData((few / few.sum() * 1e6).T)).unit == "linear"
    blurred = 2 ** np.log2(counts * 0.7 + 1).round(2) - 1
    assert expression(ad.AnnData((blurred / blurred.sum() * 1e6).T)).unit == "cpm"


def test_the_name_of_a_file_settles_what_was_logged(linear, write):
    logged = np.log2(linear["tpm"][:500] + 0.001)
    assert expression(ub.pp.read_bulk(write(logged.to_csv(), "log_tpm.csv"))).unit == "tpm"
    with pytest.raises(ValueError, match=r"ambiguous.*'log2\(tpm\+0.001\)'"):
        ub.pp.read_bulk(logged)


def fpkm_uq(linear):
    return linear["fpkm"] / linear["cpm"].quantile(0.75) * 1e6


@pytest.mark.parametrize(
    ("name", "make", "unit"),
    [
        ("tcga_RSEM_gene_tpm", lambda q: np.log2(q["tpm"].round(2) + 0.001).round(4), "log2(tpm+0.001)"),
        ("BRCA.star_tpm.tsv", lambda q: np.log2(q["tpm"][:2000].round(2) + 1).round(4), "log2(tpm+1)"),
        ("BRCA.htseq_fpkm-uq.tsv", lambda q: np.log2(fpkm_uq(q) + 1), "log2(fpkm+1)"),
        ("FPKM_UQ.csv", lambda q: fpkm_uq(q).round(), "fpkm"),
        ("geneTPM.csv", lambda q: q["tpm"].round(), "tpm"),
        ("tpm_counts.csv", lambda q: q["tpm"].round(1), "tpm"),
        ("counts_per_million.csv", lambda q: q["cpm"].round(1), "cpm"),
        ("counts_for_tpm.csv", lambda q: 3 * q["counts"], "counts"),
        ("panel_log10_tpm.csv", lambda q: np.log10(q["tpm"][:200] + 1), "log10(tpm+1)"),
        ("OmicsExpression_log2TPM.csv", lambda q: np.log2(q["tpm"][:200] + 1), "log2(tpm+1)"),
        ("counts_lengthScaledTPM.csv", lambda q: 3.01 * q["fpkm"], "counts"),
        ("salmon.merged.gene_counts_scaled.tsv", lambda q: 30.1 * q["tpm"], "fpkm"),
        ("salmon.merged.gene_counts_length_scaled.tsv", lambda q: 3.01 * q["fpkm"], "counts"),
        ("sra.gene_sums.SRP1.G026", lambda q: 1000 * q["counts"], "linear"),
        ("normalized_counts.csv", lambda q: (q["fractional"] * 0.83).round(2), "linear"),
        ("GenesTPMLogp1.csv", lambda q: np.log2(q["tpm"][:2500].round(2) + 1), "log2(tpm+1)"),
        ("TPM1_knockdown.csv", lambda q: q["cpm"], "cpm"),
        ("vst.csv", lambda q: np.log2(q["fractional"] * 0.8 + 9.1), "log2(linear)"),
        ("data_mrna_seq_v2_rsem_zscores.txt", lambda q: (q["cpm"] - 50) / 100, "log_ratio"),
    ],
)
def test_a_unit_in_the_name_beats_a_guess(name, make, unit, linear, write):
    bulk = ub.pp.read_bulk(write(make(linear).iloc[:, :3].to_csv(), name))
    assert bulk.uns["expression_unit"]["source_unit"] == unit
    assert expression(bulk).unit == bulk.uns["expression_unit"]["unit"]


def test_a_unit_in_the_header_beats_a_guess(linear, write):
    tpm = linear["tpm"][:300].round(2)
    for text in (tpm.add_suffix("_TPM").to_csv(), tpm.to_csv(index_label="gene (TPM)"), f"# TPM\n{tpm.to_csv()}"):
        assert expression(ub.pp.read_bulk(write(text))).unit == "tpm"


def test_what_may_be_divided_by_length_is_never_taken_for_reads(linear):
    for table in (fpkm_uq(linear), linear["tpm"].round(2), linear["tpm"][:500]):
        for call in (ub.pp.read_bulk, linear_expression):
            with pytest.raises(ValueError, match=r"ambiguous.*`unit=`"):
                call(ad.AnnData(table.T))


def test_counts_per_ten_thousand_are_not_per_million(linear):
    adata = ad.AnnData(linear["cpm"].T.astype(np.float32) / 100)
    assert expression(adata).unit == "linear"
    adata.X = np.log1p(adata.X)
    assert expression(adata).unit == "ln(linear+1)"
    with pytest.raises(ValueError, match="do not show how"):
        expression(adata[:, :900])
    adata.uns["log1p"] = {"base": None}
    assert expression(adata[:, :900]).unit == "ln(linear+1)"


def test_batch_adjusted_rsem(linear, write):
    factors = np.random.default_rng(0).lognormal(0, 0.2, linear["counts"].shape)
    adjusted = ((linear["counts"] + 1) * factors - 1).round(4)
    adjusted.iloc[:200, :2] = np.nan
    path = write(adjusted.to_csv(sep="\t", index_label="Hugo_Symbol", na_rep="NA"), "data_mrna_seq_v2_rsem.txt")
    with pytest.warns(UserWarning, match="Dropped 200 genes"):
        bulk = ub.pp.read_bulk(path)
    assert linear_expression(bulk).unit == "linear"
    assert bulk.uns["read_bulk"]["dropped_genes"] == list(adjusted.index[:200])
    np.testing.assert_array_equal(bulk.X, adjusted[200:].clip(lower=0).T)
    with pytest.raises(ValueError, match="NaN"):
        ub.pp.read_bulk(path, missing="raise")


def test_scaled_estimates_become_tpm(linear, write):
    tpm = 0.9 * linear["tpm"][:300]
    header, rows = (tpm / 1e6).to_csv(sep="\t", index_label="Hybridization REF").split("\n", 1)
    firehose = write(f"{header}\ngene_id" + "\tscaled_estimate" * 6 + f"\n{rows}")
    for path in (firehose, write(f"{header}\n{rows}", "scaled_estimate.tsv")):
        bulk = ub.pp.read_bulk(path)
        assert expression(bulk).unit == "tpm"
        np.testing.assert_allclose(bulk.X, tpm.T)
    one = write("gene_id\traw_count\tscaled_estimate\nTP53|7157\t9\t2e-05\nCD4|920\t3\t1e-06\n", "a.rsem.genes.results")
    np.testing.assert_allclose(ub.pp.read_bulk(one, unit="tpm").X, [[20, 1]])


@pytest.mark.parametrize("form", ["dense", "sparse", "backed"])
def test_half_precision_cells(form, tmp_path):
    values = np.random.default_rng(0).poisson(900, (80, 50))
    cells = ad.AnnData(sparse.csr_matrix(values) if form == "sparse" else values.astype(np.float16))
    cells.obs["type"], cells.obs["donor"] = ["a", "b"] * 40, ["x"] * 40 + ["y"] * 40
    if form == "sparse":
        cells.X.data = cells.X.data.astype(np.float16)
    if form == "backed":
        cells.write_h5ad(tmp_path / "cells.h5ad")
        cells = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert ub.pp.reference(cells, "type", patient_key="donor").X.sum() == pytest.approx(values.sum())


def test_a_unit_that_the_values_contradict_is_refused(counts, linear):
    with pytest.raises(ValueError, match="looks log-transformed"):
        ub.pp.read_bulk(np.log2(linear["tpm"] + 1), unit="tpm")
    with pytest.raises(ValueError, match="cannot be log2"):
        ub.pp.read_bulk(counts, unit="log2(x+1)")
    with pytest.raises(ValueError, match="Unknown unit 'reads'"):
        ub.pp.read_bulk(counts, unit="reads")


def test_the_record_follows_subsets_and_saving_but_not_transformations(linear, counts, round_trip):
    bulk = round_trip(ub.pp.read_bulk(linear["tpm"]))
    assert expression(bulk[:2, :50]).unit == "tpm"
    bulk.layers["raw"] = counts.T.to_numpy()
    assert expression(bulk, layer="raw").unit == "counts"
    bulk.X = np.log2(bulk.X + 1)
    assert expression(bulk).unit == "log2(tpm+1)"
    for logged in (bulk, bulk[:, :50]):
        with pytest.raises(ValueError, match=r"log-transformed.*layer='raw'"):
            linear_expression(logged, what="cells")


def test_small_counts_are_not_logarithms_but_their_logarithms_are():
    cells = ad.AnnData(sparse.csr_matrix(np.random.default_rng(0).poisson(0.3, (40, 300)).astype(np.float32)))
    assert linear_expression(cells, what="cells").matrix is cells.X
    corrected = cells.copy()
    corrected.X.data[::3] *= 0.9
    assert expression(corrected).unit == "counts"
    for decimals in (2, 12):
        with pytest.raises(ValueError, match="log-transformed"):
            linear_expression(ad.AnnData(np.log2(cells.X.toarray() + 1).round(decimals)), what="cells")
    cells.X = sparse.csr_matrix(cells.X.multiply(90 / cells.X.sum(axis=1)))  # as scanpy's normalize_total
    normalised = cells.X.toarray()
    linear_expression(cells, what="cells")
    cells.raw = cells.copy()
    cells.X, cells.uns["log1p"] = np.log1p(cells.X), {"base": None}
    with pytest.raises(ValueError, match=r"log-transformed.*`\.raw` looks linear"):
        linear_expression(cells, what="cells")
    undone = pickle.loads(pickle.dumps(expression(cells[:, :20]).to_linear))(cells.X)
    np.testing.assert_allclose(undone.toarray(), normalised, rtol=1e-5)


def test_shares_of_some_genes_are_not_logarithms(linear):
    assert expression(ad.AnnData(linear["cpm"][:300].T / 1e6)).unit == "linear"


def test_log_ratios_keep_their_signs_and_gaps():
    ratios = pd.DataFrame(np.random.default_rng(0).normal(0, 0.7, (60, 5)), index=[f"gene{i}" for i in range(60)])
    ratios = ratios.mask(ratios > 1.2)
    bulk = ub.pp.read_bulk(ratios)
    np.testing.assert_array_equal(bulk.X, ratios.T)
    assert expression(bulk[:, :3]).unit == "log_ratio"


@pytest.mark.parametrize(("name", "unit"), [("cptac_ucec_rna", "log2(linear+1)"), ("cptac_ucec_protein", "log_ratio")])
def test_real_logarithms(name, unit, shared_data):
    adata = ad.read_h5ad(shared_data / "bulk" / f"{name}.h5ad")
    assert expression(adata).unit == unit
    with pytest.raises(ValueError, match=r"log-transformed|NaN"):
        linear_expression(adata, what="cells")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_conversions_agree_with_the_definitions(container, linear, lengths, counts):
    for source in ("counts", "cpm", "tpm", "fpkm"):
        obs, var = counts.sum().to_frame("reads"), lengths.to_frame("bases")
        adata = ad.AnnData(container(linear[source].T.to_numpy()), obs=obs, var=var)
        for to in ("counts", "cpm", "tpm", "fpkm"):
            converted = ub.pp.convert_units(adata, to, unit=source, length_key="bases", depth_key="reads")
            np.testing.assert_allclose(converted.to_df().T, linear[to], rtol=1e-10)
            assert expression(converted).unit == to


def test_conversions_say_what_they_lack(linear):
    with pytest.raises(ValueError, match="depth_key"):
        ub.pp.convert_units(ub.pp.read_bulk(linear["tpm"]), "counts")
    with pytest.raises(ValueError, match="length_key"):
        ub.pp.convert_units(ad.AnnData(pd.DataFrame({"made up": [4]}, index=["S1"])), "tpm")


def test_length_factors_bring_tpm_back_to_reads(linear, lengths, counts):
    bulk = ub.pp.read_bulk(linear["tpm"].assign(length=lengths))
    reads = bulk.X * read_count_factors(bulk, "tpm")
    np.testing.assert_allclose(reads / reads.sum(axis=1, keepdims=True), (counts / counts.sum()).T)
    assert read_count_factors(bulk, "cpm") is None


def test_normalised_counts_that_prove_to_be_tpm(counts, write):
    per_length = counts / np.random.default_rng(0).uniform(500, 9000, (len(counts), 1))
    for table, unit in ((1e6 * per_length / per_length.sum(), "tpm"), (counts / 1.37, "linear")):
        assert ub.pp.read_bulk(write(table.to_csv(), "normalized_counts.csv")).uns["expression_unit"]["unit"] == unit


@pytest.mark.parametrize("rounding", [np.rint, np.floor])
def test_rounded_tpm_is_not_taken_for_a_million_reads(rounding, linear, write):
    rounded = rounding(linear["tpm"])
    for call in (ub.pp.read_bulk, linear_expression):
        with pytest.raises(ValueError, match=r"ambiguous.*`unit=`"):
            call(ad.AnnData(rounded.T))
    assert expression(ub.pp.read_bulk(rounded, unit="tpm")[:2]).unit == "tpm"
    rng, shares = np.random.default_rng(0), linear["cpm"].T.to_numpy() / 1e6
    for reads in (rng.multinomial(10**6, shares), rng.poisson(1e6 * shares)):
        assert expression(ad.AnnData(reads)).unit == "counts"


@pytest.fixture(scope="module")
def transcriptomes():
    """Simulated shares of the reads of 12,000 genes in 8 samples, and the genes' kilobases."""
    genes, rng = HUMAN.table.slice(0, 12_000).to_pandas(), np.random.default_rng(0)
    shares = rng.lognormal(0, 2, (len(genes), 1)) * rng.lognormal(0, 0.4, (len(genes), 8))
    table = pd.DataFrame(shares / shares.sum(axis=0), [f"ENSG{i:011d}" for i in genes["ensembl"]], list("ABCDEFGH"))
    return table, genes[["length"]].to_numpy() / 1000


@pytest.mark.parametrize("kind", ["fpkm", "upper quartile", "former upper quartile", "cut tpm"])
def test_rounded_values_of_a_transcriptome_are_not_taken_for_reads(kind, transcriptomes, write):
    shares, kilobases = transcriptomes
    fpkm, factors = 1e6 * shares / kilobases, np.linspace(0.9, 1.1, 8)
    scale = {"fpkm": 1, "upper quartile": factors, "former upper quartile": 2e4, "cut tpm": 9e5 * factors / fpkm.sum()}
    table = (fpkm * scale[kind]).round()
    with pytest.raises(ValueError, match=r"ambiguous.*`unit=`"):
        ub.pp.read_bulk(table)
    assert expression(ub.pp.read_bulk(write(table.to_csv(), "counts.csv"))).unit == "counts"


@pytest.mark.parametrize("depths", [np.linspace(2e5, 9e5, 8), np.linspace(3e5, 3.5e5, 8), np.full(8, 8e5)])
def test_shallow_libraries_are_counts(depths, transcriptomes):
    shares = transcriptomes[0]
    reads = pd.DataFrame(np.random.default_rng(0).poisson(shares * depths), shares.index, shares.columns)
    assert expression(ub.pp.read_bulk(reads)).unit == "counts"


def test_real_pools_of_cells_are_counts_and_real_fpkm_is_not(shared_data):
    pools, liver = (
        ad.read_h5ad(shared_data / f"bulk/{name}.h5ad") for name in ("cellbench_cellmix_bulk", "tcga_lihc_fpkm")
    )
    assert expression(ub.pp.read_bulk(pools.to_df().T)).unit == "counts"
    with pytest.raises(ValueError, match=r"ambiguous.*`unit=`"):
        ub.pp.read_bulk(liver[:6].to_df().T.round())


def test_a_panel_that_happens_to_near_a_million_reads_is_counts():
    assert expression(ad.AnnData(np.full((1, 800), 1231))).unit == "counts"


def test_logarithms_of_filtered_genes_are_not_proven_by_one_repeated_value(counts):
    kept = counts[counts.min(axis="columns") > 10].copy()
    kept[:30] = 11
    with pytest.raises(ValueError, match="do not show how"):
        ub.pp.read_bulk(np.log2(kept / 1.21 + 1))
