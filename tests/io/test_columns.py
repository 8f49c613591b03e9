"""Columns of numbers that are no samples."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def table(counts):
    return counts.iloc[:100, :3].rename_axis("gene_id")


def assert_reads_as(source, table, **options):
    found = ub.pp.read_bulk(source, **options).to_df().T
    pd.testing.assert_frame_equal(found, table, check_dtype=False, check_names=False)


@pytest.mark.parametrize(
    "names",
    [
        ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"],
        ["logFC", "AveExpr", "t", "P.Value", "adj.P.Val", "B"],
        ["logFC", "logCPM", "LR", "PValue", "FDR"],
        ["TvsN_log2FC", "q-value (T vs N)", "mean_tumour", "Normal average", "Fold Change", "SD"],
        ["rowSums", "Grand Total", "Total_counts", "max", "std", "CV", "n_detected"],
    ],
)
def test_statistics_go_to_var(names, table):
    with_statistics = table.assign(**dict.fromkeys(names, np.linspace(-2, 2, len(table))))
    assert_reads_as(with_statistics, table)
    assert list(ub.pp.read_bulk(with_statistics).var) == names


def test_annotations_go_to_var(table, write):
    chromosomes = [*["1"] * (len(table) - 1), "X"]
    numbers = dict.fromkeys(["Gene start (bp)", "tx_end", "Gene % GC content", "tax_id", "Transcript length"], 7)
    for name in ("gene_chr", "Chromosome/scaffold name", "seqnames"):
        assert_reads_as(write(table.assign(**{name: chromosomes}, **numbers).to_csv()), table)


@pytest.mark.parametrize(
    "names", [["P1_norm", "P_adj1", "P2_norm"], ["SD_01", "FC2", "B"], ["P1_start", "P1_end", "Pvalb"]]
)
def test_samples_with_suggestive_names_stay(names, table):
    assert_reads_as(table.set_axis(names, axis="columns"), table.set_axis(names, axis="columns"))


@pytest.mark.parametrize(
    ("of_counts", "of_fpkm"),
    [("{}", "{}_FPKM"), ("{}_count", "{}_fpkm"), ("read_count.{}", "FPKM.{}"), ("{} (raw counts)", "{} (RPKM)")],
)
def test_each_sample_in_two_units(of_counts, of_fpkm, table):
    both = pd.concat([(table / 7).rename(columns=of_fpkm.format), table.rename(columns=of_counts.format)], axis=1)
    assert_reads_as(both, table)
    assert_reads_as(both, table / 7, unit="fpkm")


def test_fractions_among_counts_are_refused_under_any_name(table):
    for stray in (np.log2(table["T0"] + 1.5), np.linspace(0.001, 0.999, len(table))):
        with pytest.raises(ValueError, match="ambiguous: 'score'"):
            ub.pp.read_bulk(table.assign(score=stray))


def test_columns_unlike_any_sample_are_refused_under_any_name(counts):
    rng = np.random.default_rng(5)
    cpm = (counts / counts.sum() * 1e6)[:400]
    for table, stray in (
        (cpm, rng.normal(0, 0.2, 400)),
        (cpm, rng.random(400)),
        (counts[:400], range(400)),
        (counts[:400], 9606),
    ):
        with pytest.raises(ValueError, match="ambiguous: 'other'"):
            ub.pp.read_bulk(table.assign(other=stray))
    assert "failed" in ub.pp.read_bulk(counts[:400].assign(failed=rng.poisson(0.1, 400))).obs_names


def test_row_numbers_of_a_filtered_table_are_no_genes(table):
    assert_reads_as(table.reset_index()[5::2], table[5::2])


def test_stringtie(write):
    rows = "Gene ID\tGene Name\tStart\tCoverage\tFPKM\tTPM\nENSG00000141510\tTP53\t5\t9.5\t2.5\t4.5\n"
    bulk = ub.pp.read_bulk([write(rows, "A.tab"), write(rows, "B.tab")])
    assert bulk.to_df().iloc[:, 0].to_dict() == {"A": 4.5, "B": 4.5}


def test_files_of_several_units_are_not_samples(write):
    paths = [write("TP53\t100.5\nCD4\t7\n", name) for name in ("a.FPKM.txt", "a.htseq.counts")]
    with pytest.raises(ValueError, match="files of one unit"):
        ub.pp.read_bulk(paths)


@pytest.mark.parametrize("twin", ["{}_log2", "{}_log2_TPM", "vst.{}"])
def test_a_samples_logged_twin_is_no_sample(twin, table):
    tpm = table / 7
    assert_reads_as(tpm.add_suffix("_TPM").join(np.log2(tpm + 1).rename(columns=twin.format)), tpm)


@pytest.mark.parametrize("summary", ["sum", "mean"])
def test_a_summary_of_the_samples_is_refused_under_any_name(summary, counts):
    with pytest.raises(ValueError, match="ambiguous: 'All'"):
        ub.pp.read_bulk(counts.assign(All=counts.agg(summary, axis=1).round()))


@pytest.mark.parametrize("turn", [lambda frame: frame, pd.DataFrame.transpose])
def test_facts_and_totals_are_no_genes(turn, table):
    facts = pd.DataFrame(dict.fromkeys(["group", "OS_time", "Grand Total", "lib.size"], (1.0, 2, 3)), table.columns)
    both = turn(pd.concat([facts.T[:2], table, facts.T[2:]]))
    assert_reads_as(both, table)
    pd.testing.assert_frame_equal(ub.pp.read_bulk(both).obs, facts, check_dtype=False)


def test_an_object_with_its_genes_in_rows(table):
    assert_reads_as(ad.AnnData(table), table)


def test_files_whose_one_column_names_no_sample(table, write):
    assert_reads_as([write(table[name].rename("expression").to_csv(), f"{name}.csv") for name in table], table)


def test_a_pointer_of_git_lfs_is_no_table(write):
    with pytest.raises(ValueError, match="LFS"):
        ub.pp.read_bulk(write("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 123\n"))


def test_columns_that_begin_with_gaps(table, write):
    sparse = table.assign(tf_family=["-"] * 90 + ["bZIP"] * 10, Location=["1"] * 99 + ["X"])
    assert_reads_as(sparse, table)
    assert_reads_as(write(sparse.to_csv()), table)
    late = table.assign(T1=table["T1"][60:])
    assert_reads_as(write(late.to_csv()), late, missing="keep")


@pytest.mark.parametrize("name", ["Max", "Mean1", "FDR1", "Total", "End", "Normalized"])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_a_sample_named_like_a_statistic_is_not_lost(name, scale, table):
    with pytest.raises(ValueError, match=f"ambiguous: '{name}'.*Rename a sample"):
        ub.pp.read_bulk(table.rename(columns={"T1": name}) * scale, unit="linear")


@pytest.mark.parametrize("scale", [1, 0.37])
def test_true_summaries_go_to_var(scale, counts):
    table = counts[:300] * scale
    summaries = table.agg(["sum", "mean", "median", "min", "max", "std", "var"], axis=1)
    others = {"mean_tumour": table.iloc[:, :2].mean(axis=1), "avg_log2": np.log2(table + 1).mean(axis=1)}
    assert_reads_as(table.join(summaries).assign(**others, n_detected=(table > 0).sum(axis=1)), table, unit="linear")


def test_group_means_and_rescaled_twins_are_refused(counts):
    table = counts[:400] / 1.13
    means = {"treated": table[["T0", "T3"]].mean(axis=1), "control": table[["T1", "T2", "T4"]].mean(axis=1)}
    with pytest.raises(ValueError, match="ambiguous: 'treated', 'control'"):
        ub.pp.read_bulk(table.assign(**means).round(2))
    with pytest.raises(ValueError, match="ambiguous: 'T0_norm' could"):
        ub.pp.read_bulk(table.assign(T0_norm=table["T0"] * 0.8))
    assert "T0_norm" in ub.pp.read_bulk(table.rename(columns={"T1": "T0_norm"})).obs_names


def test_cufflinks_and_gtex(table, write):
    fpkm = (table / 7).add_suffix("_FPKM")
    bounds = {"T0_conf_lo": table["T0"] / 8, "T0_conf_hi": table["T0"] / 6, "T0_status": "OK"}
    assert_reads_as(write(fpkm.assign(class_code="-", coverage="-", **bounds).to_csv(sep="\t")), fpkm)
    numbered = table.rename_axis("Name").reset_index().rename_axis("id").to_csv(sep="\t")
    assert_reads_as(write(f"#1.3\n100\t3\t1\t0\n{numbered}", "gene_reads.gct"), table)
