import mudata as md
import pandas as pd
import pytest

import unbulk as ub


@pytest.mark.filterwarnings("ignore:The inplace keyword", "ignore:This setting")  # from gseapy and mudata
def test_every_table_survives_zarr_and_h5mu(cohort, sets, tmp_path):
    with pytest.warns(UserWarning, match="'tiny'"):
        ub.tl.enrichment(cohort, sets | {"tiny": ["G1"]}, n_permutations=10)
    ub.tl.subtypes(cohort, sets)
    ub.tl.survival(cohort, "time", "event", features="subtypes")
    data = md.MuData({"rna": cohort})
    data.write_h5mu(tmp_path / "saved.h5mu")
    data.write_zarr(tmp_path / "saved.zarr")
    for saved in (md.read_h5mu(tmp_path / "saved.h5mu"), md.read_zarr(tmp_path / "saved.zarr")):
        for getter in (ub.get.enrichment, ub.get.signatures, ub.get.survival):
            pd.testing.assert_frame_equal(getter(saved), getter(cohort))
        assert len(ub.pl.survival(saved, "subtype").child_axes) == 2
