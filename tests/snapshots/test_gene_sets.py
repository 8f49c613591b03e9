import unbulk as ub


def test_signatures(given, assert_unchanged):
    bulk = ub.tl.signatures(given, given.uns["gene_sets"], copy=True)
    assert_unchanged(scores=ub.get.signatures(bulk, "cancer"), rtol=1e-4)


def test_enrichment(given, assert_unchanged):
    bulk = ub.tl.differential(given, "subtype", reference="luminal", copy=True)
    ub.tl.enrichment(bulk, given.uns["gene_sets"], n_permutations=50)
    assert_unchanged(enrichment=ub.get.enrichment(bulk), rtol=5e-3)


def test_survival(given, assert_unchanged):
    genes = list(given.var_names[::100])
    bulk = ub.tl.survival(given, "os_time", "os_event", features=genes, patient_key="patient", copy=True)
    assert_unchanged(tests=ub.get.survival(bulk), rtol=1e-4)
