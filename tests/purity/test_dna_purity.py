import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._purity.genome import Segments
from unbulk._purity.purbayes import call_purbayes


def run(obs, **arguments):
    return ub.tl.purity(ad.AnnData(obs=obs), copy=True, **arguments)


@pytest.fixture(scope="module")
def called(genomes):
    obs, segments, snvs = genomes
    with pytest.warns(UserWarning, match="1 of 6 samples: no DNA data"):
        return run(obs.reindex([*obs.index, "absent"]), segments=segments, snvs=snvs)


def test_known_purities_and_ploidies_are_recovered(called):
    tumours = called[:-1]
    assert list(tumours.obsm["purity_estimates"]) == ["abscnseq", "purbayes", "ascat", "joint"]
    np.testing.assert_allclose(tumours.obs["purity"], tumours.obs["true_purity"], atol=0.05)
    for method in ("joint", "ascat"):
        np.testing.assert_allclose(tumours.obsm["purity_estimates"][method], tumours.obs["true_purity"], atol=0.06)
        np.testing.assert_allclose(tumours.obsm["purity_ploidy"][method], tumours.obs["true_ploidy"], atol=0.15)


def test_a_sample_without_dna_gets_a_reason(called):
    assert called.obs.loc["absent", ["purity", "purity_sd"]].isna().all()
    assert list(called.obs["purity_status"]) == ["converged"] * 5 + ["no DNA data for this sample"]


@pytest.mark.filterwarnings("ignore:The consensus has nothing from 'purbayes'")
def test_order_threads_and_other_samples_do_not_matter(genomes, called):
    obs, segments, snvs = genomes
    alone = run(obs.loc[["T3"]], segments=segments[::-1], snvs=snvs[::-1], n_jobs=1)
    np.testing.assert_allclose(alone.obsm["purity_estimates"], called["T3"].obsm["purity_estimates"], atol=1e-6)


def test_either_file_alone_is_enough(genomes):
    obs, segments, snvs = genomes
    diploid = obs[:3]
    whole_numbers = segments.drop(columns=["logr", "baf"]).assign(cn=np.tile([2] * 12 + [1] * 5 + [3] * 4 + [2], 5))
    for inputs in (
        {"snvs": snvs},
        {"segments": segments.drop(columns="baf")},
        {"snvs": snvs, "segments": whole_numbers},
    ):
        np.testing.assert_allclose(run(diploid, **inputs).obs["purity"], diploid["true_purity"], atol=0.13)


def test_gamma_undoes_an_arrays_damping(genomes):
    obs, segments, snvs = genomes
    damped = run(obs[1:3], segments=segments.assign(logr=0.55 * segments["logr"]), snvs=snvs, gamma=0.55)
    np.testing.assert_allclose(damped.obs["purity"], obs["true_purity"][1:3], atol=0.06)


def test_dna_without_a_tumour_gives_no_purity(genomes):
    obs, segments, _ = genomes
    with pytest.warns(UserWarning, match="no sign of a tumour|nothing from"):
        normal = run(obs[:1], segments=segments.assign(logr=np.random.default_rng(0).normal(0, 0.01, 110), baf=0.5))
    assert normal.obs["purity"].isna().all()
    assert "no sign of a tumour" in normal.obs["purity_status"].iloc[0]


def measured(purity, seed=0, *, alleles=((1, 1), (1, 1), (2, 1), (1, 0), (2, 0), (2, 2), (1, 1)), folding=0.0):
    """Segments of 44 arms, whose balanced ones read below a half by `folding`."""
    rng, mixed = np.random.default_rng(seed), purity * np.resize(alleles, (44, 2)) + 1 - purity
    total, arm = mixed.sum(axis=1), np.arange(44)
    imbalance = np.maximum(0.5 - mixed[:, 1] / total, folding) + np.abs(rng.normal(0, 0.008, 44))
    place = {"sample": "T", "chrom": arm // 2 + 1, "start": 1 + arm % 2 * 2e7, "end": (1 + arm % 2) * 2e7}
    return pd.DataFrame(
        place | {"logr": np.log2(total / total.mean()) + rng.normal(0, 0.02, 44), "baf": 0.5 - imbalance}
    )


ONE = pd.DataFrame(index=["T"])


@pytest.mark.parametrize("folding", [0, 0.04])
@pytest.mark.parametrize("purity", [0.25, 0.6, 0.85])
def test_joint_reads_allelic_imbalance(purity, folding):
    found = run(ONE, segments=measured(purity, folding=folding), methods="joint").obs["purity"].item()
    assert found == pytest.approx(purity, abs=0.05)


def test_copy_neutral_loss_of_an_allele_shows_a_tumour():
    segments = measured(0.5, alleles=[(1, 1), (1, 1), (1, 1), (2, 0)])
    assert run(ONE, segments=segments, methods="joint").obs["purity"].item() == pytest.approx(0.5, abs=0.08)


def test_called_alleles_say_how_many_copies_a_variant_can_have():
    # Every variant came before its allele was doubled, so it lies at the purity and not at half of it.
    snvs = pd.DataFrame({"sample": "T", "chrom": 1, "position": np.arange(1, 61), "depth": 200})
    snvs["alt_count"] = np.random.default_rng(0).binomial(200, np.resize([0.4, 0.4, 0.2], 60))
    segments = pd.DataFrame({"sample": ["T"], "chrom": 1, "start": 1, "end": 99, "nMajor": 2, "nMinor": 0})
    found = run(ONE, segments=segments, snvs=snvs, methods="joint").obs["purity"].item()
    assert found == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_almost_no_tumour_is_never_a_pure_one(seed):
    with pytest.warns(UserWarning, match="no sign of a tumour|nothing from"):
        alone, doubted = (
            run(ONE.assign(a=given), segments=measured(0.03, seed), estimates="a").obs.iloc[0] for given in (1.0, 0.5)
        )
    assert np.isnan(alone["purity"])
    assert (doubted["purity"], doubted["purity_sd"]) == (0.5, 0.2)
    assert "no sign of a tumour" in doubted["purity_status"]


def test_the_fraction_of_the_genome_altered(called):
    # At a purity of 0.9, 9 of the 22 chromosomes have another number of copies than 2.
    np.testing.assert_allclose(called.obs.loc[["T2", "absent"], "purity_genome_altered"], [9 / 22, np.nan])


def test_the_papers_consensus_has_only_the_papers_methods(genomes, simulated):
    obs, segments, snvs = genomes
    paper = run(obs[:3], segments=segments, snvs=snvs, consensus="paper")
    assert list(paper.obsm["purity_weights"]) == ["abscnseq", "purbayes", "ascat"]
    with pytest.raises(ValueError, match="none of them can run"):
        ub.tl.purity(simulated[0], consensus="paper", copy=True)


def test_bic_splits_populations_that_the_original_merges():
    depth = np.full(300, 60.0)
    alt = np.random.default_rng(1).binomial(60, np.tile([0.32, 0.18], 150)).astype(float)
    assert call_purbayes(alt, depth, criterion="bic").purity == pytest.approx(0.64, abs=0.05)
    assert call_purbayes(alt, depth).fit == 1


def test_a_position_needs_exactly_one_segment():
    segments = Segments(*np.array([[0, 0, 0, 1], [1, 50, 200, 1], [100, 60, 300, 10], *np.zeros((6, 4))], float))
    found = segments.locate(np.array([0, 0, 0, 0, 0, 1, 2]), np.array([1, 55, 100, 150, 300, 10, 5]))
    assert list(found) == [0, -1, 0, -1, 2, 3, -1]


def test_mixed_builds_and_foreign_ids_are_refused(genomes):
    obs, segments, snvs = genomes
    one_each = segments.drop_duplicates("sample")
    with pytest.raises(ValueError, match="hg19 and the variants on hg38"):
        run(obs, segments=one_each.assign(chrom=2, end=243_000_000), snvs=snvs.assign(chrom=17, position=83_000_000))
    with pytest.raises(ValueError, match=r"'T0'.*'other'"):
        run(obs, snvs=snvs.assign(sample="other"))


def test_results_survive_saving_and_subsetting(called, round_trip):
    saved = round_trip(called.copy())[::-2].copy()
    expected = ub.get.purity(called[::-2])
    pd.testing.assert_frame_equal(ub.get.purity(saved), expected, check_dtype=False, check_categorical=False)
    assert ub.pl.purity_surface(saved, "T1").get_title() == "T1"


def test_the_surface_peaks_at_the_truth(called):
    ax = ub.pl.purity_surface(called, "T3")
    mesh = ax.collections[0]
    ploidy, purity = mesh.get_coordinates()[np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)]
    assert purity == pytest.approx(0.45, abs=0.06)
    assert ploidy == pytest.approx(called.obs.loc["T3", "true_ploidy"], abs=0.2)
    with pytest.raises(ValueError, match="no DNA data"):
        ub.pl.purity_surface(called, "absent")


def test_the_histogram_holds_every_variant(called):
    ax = ub.pl.allele_frequencies(called, "T1")
    assert sum(bar.get_height() for bar in ax.patches) == 120
    assert ax.lines[0].get_xdata()[0] == pytest.approx(0.275, abs=0.03)


def test_real_tumours_agree_with_absolute(shared_data):
    truth = pd.read_csv(shared_data / "tables" / "purity_absolute_pancanatlas.tsv.gz", sep="\t", index_col="array")
    segments = ub.pp.read_segments(shared_data / "dna" / "tcga_acc.hg19.seg.gz")
    truth = truth.loc[truth.index.isin(segments["sample"]), "purity"].dropna()[::4]
    tumours = run(pd.DataFrame(index=truth.index), segments=segments, snvs=shared_data / "dna" / "tcga_acc.hg19.maf.gz")
    assert (tumours.obs["purity"] - truth).abs().median(skipna=False) < 0.05
