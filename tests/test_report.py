"""`pl.report`, read back with an HTML parser."""

from html.parser import HTMLParser

import anndata as ad
import matplotlib.pyplot as plt
import mudata
import numpy as np
import pytest

import unbulk as ub

MARKUP = '<script>"{{7*7}}$\\b$'


class Page(HTMLParser):
    def __init__(self, data, folder, **options):
        super().__init__()
        self.tags, self.texts = [], []
        ub.pl.report(data, folder / "report.html", **options)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [text] if text.strip() else []

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


def test_labels_stay_text_and_nothing_is_loaded(simulated, tmp_path):
    bulk, cells = simulated[0][:30].copy(), simulated[1].copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"T cell": MARKUP})
    bulk.obs_names = [MARKUP + "1", *bulk.obs_names[1:]]
    bulk.obs["phase"] = bulk.obs["phase"].cat.rename_categories({"after": "<b>after</b>"})
    bulk.obs["address"] = "Private Lane"
    bulk.X[1] = 0
    with pytest.warns(UserWarning, match="Samples"):
        ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    ub.tl.composition(bulk, "phase")
    mine = plt.figure()
    page = Page(bulk, tmp_path, title=MARKUP)
    assert plt.get_fignums() == [mine.number]
    assert (page.count("script"), page.count("b"), page.count("img")) == (1, 0, 4)
    addresses = [own[name] for _, own in page.tags for name in ("src", "href") if name in own]
    assert all(address.startswith(("#", "data:image/png")) for address in addresses)
    assert {MARKUP, "<b>after</b>"} <= set(page.texts)
    assert "Private Lane" not in page.text

    shares = ub.get.fractions(bulk).iloc[0]
    row = page.texts[page.texts.index(MARKUP + "1") + 1 :][: len(shares)]
    np.testing.assert_allclose(np.array(row, float), shares, rtol=0.005)
    (flagged,) = (text for text in page.texts if text.startswith("Flagged"))
    assert bulk.obs_names[1] in flagged
    assert page.texts.index(flagged) < page.texts.index(MARKUP + "1")


def test_a_result_that_is_out_of_date_is_named_and_left_out(cohort, tmp_path):
    ub.tl.composition(cohort, "age")
    assert "Tests of fractions" in Page(cohort, tmp_path).text
    cohort.obs["age"] = cohort.obs["age"].to_numpy()[::-1]
    page = Page(cohort, tmp_path)
    assert "Differences in composition is left out" in page.text
    assert "Tests of fractions" not in page.text


def test_every_result_of_a_saved_modality_is_shown(decomposed, tmp_path):
    bulk, genes = decomposed.copy(), list(decomposed.var_names)
    sets = {"first": genes[:40], "second": genes[40:80]}
    ub.tl.specificity(bulk)
    ub.tl.variance_explained(bulk)
    ub.tl.signatures(bulk, sets)
    ub.tl.subtypes(bulk, sets)
    ub.tl.programs(bulk, "Cancer", n=2)
    ub.tl.niches(bulk, n=2)
    ub.tl.tumeric(bulk, "dna_purity")
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    page = Page(mudata.MuData({"tumours": ad.read_h5ad(tmp_path / "bulk.h5ad")}), tmp_path, mod="tumours")
    assert page.count("h2") == 3 + 8
    assert page.count("img") == 10
    assert "btab178" in page.text
    assert "CAN-20-2352" in page.text


def test_an_object_without_results_and_a_wrong_path(simulated, tmp_path):
    assert "120 samples and 2,000 genes" in Page(simulated[0], tmp_path).text
    with pytest.raises(ValueError, match="folder that exists"):
        ub.pl.report(simulated[0], tmp_path / "absent" / "report.html")


def test_missing_types_are_named(upstream, tmp_path, monkeypatch):
    monkeypatch.setattr("unbulk.pl._report._page.Section.draw", lambda *_, **__: None)
    brain = ad.read_h5ad(upstream / "bulk" / "tcga_gbm_counts.h5ad", backed="r")[:5].to_memory()
    with pytest.warns(UserWarning, match="the reference lacks"):
        ub.tl.prism(brain, ub.datasets.ovarian_reference(), profiles=False)
    (missing,) = (text for text in Page(brain, tmp_path).texts if text.startswith("Missing cell types"))
    assert "Oligodendrocyte" in missing


def test_spatial_crosstalk_is_drawn_on_the_tissue(tmp_path):
    spots, cells = ub.datasets.simulated_sections(n_sections=1, side=12, n_genes=600, n_cells=600)
    ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    ub.tl.spatial_crosstalk(spots)
    best = ub.get.spatial_crosstalk(spots).iloc[0]
    page = Page(spots, tmp_path)
    assert f"Where {best['ligand']} meets {best['receptor']}" in page.text
    assert "No figure" not in page.text
