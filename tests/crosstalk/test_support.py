import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._crosstalk.pairs import describe_pairs, read_pairs


def test_shipped_pairs_have_complexes_pathways_and_classes():
    table = describe_pairs(read_pairs(), "combined").set_index(["ligand", "receptor"])
    assert table.loc[("TGFB1", "TGFBR1_TGFBR2")].tolist() == ["TGF-beta", "secreted", True]
    assert table.loc[("DLL1", "NOTCH1")].tolist() == ["Notch", "contact", True]
    assert table.loc[("CD274", "PDCD1")].tolist() == ["B7", "contact", True]
    assert table.loc[("HRAS", "TLR2")].tolist() == ["HRAS", "intracellular", False]
    assert not table.loc[("PYY", "FAP"), "curated"]


def test_a_users_own_pairs_all_count_as_curated():
    profiles = pd.DataFrame([[1.0, 6], [3, 1]], ["mine", "MET"], ["cancer", "stroma"])
    row = ub.get.crosstalk(profiles, pairs=pd.DataFrame({"ligand": ["mine"], "receptor": ["MET"]})).iloc[0]
    assert row[["pathway", "signalling", "curated"]].tolist() == ["mine", "unknown", True]


def test_unreliable_genes_widen_the_bounds_but_not_the_sd_and_lose_support(typed):
    doubted = typed.copy()
    doubted.varm["prism_reliability"] *= 0.05
    ub.tl.crosstalk(doubted, groupby="phase", n_bootstraps=50)
    before, after = ub.get.crosstalk(typed), ub.get.crosstalk(doubted)
    np.testing.assert_allclose(after[["rc", "rc_sd"]], before[["rc", "rc_sd"]])
    assert after.eval("rc_upper - rc_lower").mean() > 1.3 * before.eval("rc_upper - rc_lower").mean()
    assert after["support"].sum() < 0.05 * before["support"].sum()


def test_the_network_sums_each_pathways_best_support(tumours):
    table = ub.get.crosstalk(tumours, expressed=True).query("group == 'basal' and curated and source != 'normal'")
    sums = table.groupby(["source", "target", "pathway"])["support"].max().groupby(["source", "target"]).sum()
    widths = [patch.get_linewidth() for patch in ub.pl.crosstalk_network(tumours, group="basal").patches]
    np.testing.assert_allclose(widths, 0.3 + 9 * np.sort(sums) / sums.max())
    with pytest.raises(KeyError, match="Unknown pathway"):
        ub.pl.crosstalk_network(tumours, pathway="notch signalling")


@pytest.mark.parametrize("by", ["direction", "group"])
def test_distributions_draw_every_expressed_pair(tumours, by):
    table = ub.get.crosstalk(tumours, by="median" if by == "direction" else "group", expressed=True)
    table = table if by == "direction" else table.query("source == 'cancer' and target == 'cancer'")
    ax = ub.pl.crosstalk_distribution(tumours, by=by)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], table["rc"])
    assert len(ax.texts) == 2 * len(ax.get_xticks())


def test_ligands_are_drawn_by_group_around_their_median(tumours):
    ax = ub.pl.specific_genes(tumours, kind="ligands", n_top=3)
    genes = [label.get_text() for label in ax.get_yticklabels()]
    means = [ub.get.mean_profiles(tumours, group=group).loc[genes] + 1 for group in ("basal", "luminal")]
    ratios = np.log2([table["cancer"] / table["stroma"] for table in means])
    assert set(genes) <= set(read_pairs()["ligand"])
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], np.median(ratios, axis=0))
    np.testing.assert_allclose(np.sort(ax.collections[0].get_offsets()[:, 0]), np.sort(ratios, axis=None))
