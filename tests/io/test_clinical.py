import datetime

import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io.tables import read_table


def bulk_of(samples, obs):
    return ub.pp.read_bulk(pd.DataFrame(1, index=["TP53", "CD3D"], columns=samples), obs=obs)


def test_join_is_by_name_and_survives_saving(write, round_trip):
    sheet = (
        "\ufeffClinical data;;;;;;\n\nage;Sample ID;purity;biopsy;treated;site/side;nothing\n"
        "61;S2;0,75;14.03.2020;TRUE;NA;\n;;;;;;\n[Not Available];007;0,5;02.11.2021;FALSE;None;\n9;other;1;;TRUE;x;\n"
    )
    with pytest.warns(UserWarning, match="No clinical row for 'S3'"):
        bulk = round_trip(bulk_of(["007", "S2", "S3"], write(sheet)))
    assert bulk.obs.astype(object).fillna("missing").to_dict("list") == {
        "age": ["missing", 61, "missing"],
        "purity": [0.5, 0.75, "missing"],
        "biopsy": ["2021-11-02", "2020-03-14", "missing"],
        "treated": [False, True, "missing"],
        "site_side": ["None", "missing", "missing"],
        "nothing": ["missing"] * 3,
    }
    assert list(bulk.uns["read_bulk"]["unmatched_samples"]) == ["S3"]


@pytest.mark.parametrize("in_excel", [False, True])
def test_typed_tables_survive_saving(in_excel, round_trip, tmp_path):
    table = pd.DataFrame(
        {
            "date": pd.to_datetime(["2020-03-14", None]),
            "day": [None, datetime.date(2021, 1, 2)],
            "dose": pd.array([1.5, None], "Float64"),
            "mixed": [3, "IV"],
            "stage": pd.Categorical(["I", None]),
            7: [True, None],
        },
        index=[8, 7],
    )
    if in_excel:
        table.to_excel(table := tmp_path / "clinical.xlsx")
    obs = round_trip(bulk_of(["007", "008"], table)).obs
    assert obs.loc["008", ["date", "dose", "mixed", "stage", "7"]].tolist() == ["2020-03-14", 1.5, "3", "I", True]
    assert obs.loc["007", "day"] == "2021-01-02"
    assert obs.loc["007", ["date", "dose", "stage", "7"]].isna().all()


def test_one_column_as_r_or_pandas_gives_it(write):
    for table in (write('"arm"\n"007" "a"\n"008" "b"\n'), pd.Series({"008": "b", "007": "a"}, name="arm")):
        assert bulk_of(["007", "008"], table).obs.to_dict("list") == {"arm": ["a", "b"]}


def test_several_tables_are_each_joined_by_name(write):
    with pytest.warns(UserWarning, match="No clinical row for 'A'"):
        bulk = bulk_of(["A", "B"], [write("id,age\nB,2\nA,1\n"), pd.DataFrame({"purity": [0.5]}, index=["B"])])
    assert bulk.obs.loc["B"].to_dict() == {"age": 2, "purity": 0.5}
    assert bulk.uns["read_bulk"]["unmatched_samples"] == ["A"]


def test_dates_of_an_object_become_text():
    adata = bulk_of(["A"], None)
    adata.obs["biopsy"] = pd.Timestamp("2020-03-14")
    assert ub.pp.read_bulk(adata).obs["biopsy"].item() == "2020-03-14"


def test_ambiguous_dates_stay_as_typed(write):
    with pytest.warns(UserWarning, match="day or the month first"):
        obs = bulk_of(["A", "B"], write("id,unclear,clear\nA,01/02/2024,01/02/2024\nB,03/04/2024,01/25/2024\n")).obs
    assert obs.loc["A"].tolist() == ["01/02/2024", "2024-01-02"]


def test_slips_of_the_hand(write):
    sheet = "id,age,sex,size,allele\nA,61,female,1,Aa\nB,about 50,Female,unknown,AA\nC,48,female,3,AA\nD,9,male,4,Aa\n"
    with pytest.warns(UserWarning, match="holds 'about 50' among its numbers"):
        obs = bulk_of(list("ABCD"), write(sheet)).obs
    assert obs.loc["B"].fillna(-1).tolist() == ["about 50", "female", -1, "AA"]
    assert obs["size"].sum() == 8


def test_ids_that_almost_match():
    samples = ["TCGA.AA.0001.01A", "TCGA.AA.0001.11A", "TCGA.AA.0002.01A"]
    table = pd.DataFrame({"age": [70, 50], "patient": ["tcga-aa-0002", "TCGA-AA-0001"]})
    assert list(bulk_of(samples, table).obs["age"]) == [50, 50, 70]


def test_rows_are_never_joined_by_position():
    with pytest.raises(ValueError, match=r"No sample is in the clinical table.*'0', '1'.*'P1'"):
        bulk_of(["0", "1"], pd.DataFrame({"patient": ["P1", "P2"], "dead": [1, 0]}))
    with pytest.raises(ValueError, match="ambiguous: 'A' could be any of 'row 1', 'row 2'"):
        bulk_of(["A", "B"], pd.DataFrame({"id": ["A", "A", "B"], "age": [1, 2, 3]}))


def test_read_table_types_numbers_and_keeps_ids(write):
    path = write("#version 2.4\nid\tgene\tchrom\tdepth\tvaf\tother\n007\tNA\t1\t30\t.\tx\n8\tTP53\tX\t41\t0.5\ty\n")
    expected = {
        "id": ["007", "8"],
        "gene": ["NA", "TP53"],
        "chrom": ["1", "X"],
        "depth": [30, 41],
        "vaf": [np.nan, 0.5],
    }
    pd.testing.assert_frame_equal(read_table(path, columns=lambda name: name != "other"), pd.DataFrame(expected))
