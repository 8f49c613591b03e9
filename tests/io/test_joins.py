"""Which column of a clinical table names the samples, and tables that reach them through files or patients."""

import numpy as np
import pandas as pd
import pytest

import unbulk as ub


def joined(samples, obs):
    return ub.pp.read_bulk(pd.DataFrame(1, index=["TP53", "CD3D"], columns=list(samples)), obs=obs).obs


@pytest.mark.parametrize("counter", ["", "X", "Unnamed: 0", "No.", "#", "id", "...1"])
@pytest.mark.parametrize("ids", ["sample_id", "Patient", "tube_id"])
def test_row_numbers_are_not_ids(counter, ids, write):
    assert list(joined("123", write(f"{counter},{ids},arm\n1,3,c\n2,1,a\n3,2,b\n"))["arm"]) == list("abc")
    with pytest.raises(ValueError, match="No sample is in"):
        joined("123", write(f"{counter},{ids},arm\n1,S3,c\n2,S1,a\n3,S2,b\n"))


def test_row_numbers_beside_other_numbers_that_name_every_sample(write):
    with pytest.raises(ValueError, match=r"ambiguous.*'mouse'"):
        joined("123", write(",mouse,arm\n0,3,c\n1,2,b\n2,1,a\n"))
    assert list(joined("12", write("sample,age\nid,years\n2.0,52\n1.0,51\n"))["age"]) == [51, 52]


def test_the_index_of_a_sorted_table_is_not_ids():
    table = pd.DataFrame({"sample": [9, 3, 1, 2], "arm": list("xcab")})[1:].sort_values("arm")
    assert list(joined("123", table)["arm"]) == list("abc")


def test_a_column_named_for_samples_wins_and_equals_are_ambiguous():
    table = pd.DataFrame({"patient_id": [1, 2, 3], "sample": [3, 1, 2], "arm": list("cab")})
    assert list(joined("123", table)["arm"]) == list("abc")
    with pytest.raises(ValueError, match="could be any of 'patient_id', 'tube_id'"):
        joined("123", table.rename(columns={"sample": "tube_id"}))
    table = pd.DataFrame({"matched": ["N", "T"], "Sample ID": ["T", "N"], "purity": [0.7, 0]})
    assert list(joined("TN", table)["purity"]) == [0.7, 0]


def test_aliquots_of_one_sample_keep_their_own_rows():
    aliquots = ["TCGA-AA-0001-01A-01R", "TCGA-AA-0001-01A-02R"]
    table = pd.DataFrame({"sample": "TCGA-AA-0001-01", "reads": [1, 2]}, aliquots)
    pd.testing.assert_frame_equal(joined(aliquots, table[::-1]), table)


def test_a_normal_does_not_take_the_row_of_its_tumour():
    table = pd.DataFrame({"patient": ["TCGA-AA-0001"], "sample": ["TCGA-AA-0001-01"], "purity": [0.7]})
    with pytest.warns(UserWarning, match="No clinical row for 'TCGA-AA-0001-11A'"):
        np.testing.assert_array_equal(joined(["TCGA-AA-0001-01A", "TCGA-AA-0001-11A"], table)["purity"], [0.7, np.nan])


@pytest.mark.parametrize("order", [1, -1])
def test_patients_are_reached_through_the_table_of_samples(order, write):
    samples = write("#Sample\tPatient\n#STRING\tSTRING\nSAMPLE_ID\tPATIENT_ID\n1\t3\n2\t3\n3\t1\n", "samples.txt")
    patients = write("PATIENT_ID\tAGE\n1\t51\n2\t52\n3\t53\n", "patients.txt")
    assert list(joined("123", [samples, patients][::order])["AGE"]) == [53, 53, 51]


def test_a_later_table_fills_gaps_and_erases_nothing():
    obs = joined("AB", [pd.Series({"A": 50}, name="age"), pd.Series({"B": 60}, name="age")])
    assert list(obs["age"]) == [50, 60]
    with pytest.warns(UserWarning, match="replaces values of the column 'age'"):
        assert joined("A", [pd.Series({"A": 50}, name="age"), pd.Series({"A": 9}, name="age")])["age"].item() == 9


def test_names_with_a_unit_meet_plain_ones():
    assert list(joined(["A_counts", "B_counts"], pd.Series({"B": 2, "A": 1}, name="age"))["age"]) == [1, 2]


COUNTS = "# gene-model\ngene_id\tunstranded\ttpm_unstranded\nN_unmapped\t9\t\nENSG00000141510.3\t{}\t1.5\n"
CLINICAL = """cases.case_id\tcases.submitter_id\tdemographic.days_to_death\tdiagnoses.diagnosis_is_primary_disease\t\
diagnoses.ajcc_pathologic_stage\ttreatments.treatment_type\ttreatments.days_to_treatment_start
u2\t{1}\t'--\tfalse\tStage IV\tSurgery\t1
u2\t{1}\t'--\ttrue\tStage I\tDrug\t20
u1\t{0}\t300\ttrue\tStage II\tDrug\t5
u1\t{0}\t300\ttrue\tStage II\tRadiation\t9
"""


@pytest.mark.parametrize("cases", [["TCGA-AA-0001", "TCGA-AA-0002"], ["C3L-00001", "C3L-00002"]])
def test_a_download_of_the_gdc(cases, write, tmp_path, round_trip):
    samples = [f"{cases[0]}-01A", f"{cases[0]}-11A", f"{cases[1]}-01A", f"{cases[1]}-01A"]
    sheet = ["File ID\tFile Name\tCase ID\tSample ID"]
    for number, sample in enumerate(samples):
        write(COUNTS.format(number + 1), f"download/id{number}/f{number}.rna_seq.augmented_star_gene_counts.tsv")
        case = sample[:-4] if number else f"{cases[0]}, {cases[0]}"
        sheet.insert(1, f"id{number}\tf{number}.rna_seq.augmented_star_gene_counts.tsv\t{case}\t{sample}")
    follow_up = f"cases.submitter_id,follow_ups.days_to_follow_up\n{cases[0]},1\n{cases[1]},700\n{cases[1]},90\n"
    tables = [write(CLINICAL.format(*cases), "a.tsv"), write("\n".join(sheet), "b.tsv"), write(follow_up, "c.csv")]
    bulk = round_trip(ub.pp.read_bulk(tmp_path / "download", obs=tables))
    assert bulk.to_df().iloc[:, 0].to_dict() == dict(zip([*samples[:3], f"{samples[3]}_2"], [1, 2, 3, 4], strict=True))
    facts = bulk.obs.iloc[[0, 3]].filter(regex="death|stage|treatment|follow").to_csv(header=False, index=False)
    assert facts.splitlines() == ["300.0,Stage II,Drug; Radiation,,1", ",Stage I,Drug,20.0,700"]


def test_other_modalities_are_not_joined_by_row_number():
    rna = pd.DataFrame(1, index=["TP53", "CD3D"], columns=["0", "1", "2"])
    cna = pd.DataFrame({"sample": [2, 0, 1], "ERBB2": [2, 0, -1], "MYC": [1, 1, 1]})
    assert list(ub.pp.assemble(rna, cna=cna)["cna"].to_df()["ERBB2"]) == [0, -1, 2]


@pytest.mark.parametrize(
    ("samples", "text", "message"),
    [
        ("123", ",lab,arm\n1,P9,c\n2,P7,b\n3,P5,a\n", "'row numbers', .samples' names"),
        ("123", ",lab,arm\n1,3,c\n2,2,b\n3,9,z\n", "'column_1', 'lab'"),
        ("123", "Order,tube,arm\n1,3,c\n2,2,b\n3,1,a\n", "'Order', 'tube'"),
        ("PQ", "paired_with,tube,arm\nQ,P,a\nP,Q,b\n", "'paired_with', 'tube'"),
        ("PQR", "sample,arm\n", "No sample is in"),
        ("PQR", "P,a\nQ,b\nR,c\n", "header.*holds 'P'"),
        ("PQR", "sample,P,Q,R\narm,P,b,c\nage,1,2,3\n", "header.*holds 'Q', 'R'"),
    ],
)
def test_tables_that_would_give_a_sample_another_row(samples, text, message, write):
    with pytest.raises(ValueError, match=message):
        joined(samples, write(text))


def test_ids_that_look_like_decimals_and_a_header_with_a_hash(write):
    assert list(joined(["1.1", "1.10", "2.0"], write("#sample,age\n1.10,2\n2.0,3\n1.1,1\n"))["age"]) == [1, 2, 3]


def test_accents_as_macos_stores_them(write):
    assert joined(["Zoe\u0308"], write("sample,age\nZo\u00eb,51\n"))["age"].item() == 51


@pytest.mark.parametrize("numbers", ["012", "123", "135", "312"])
def test_row_numbers_alone_are_ambiguous(numbers, write):
    rows = "".join(f"{number},{arm}\n" for number, arm in zip(numbers, "abc", strict=True))
    with pytest.raises(ValueError, match="'row numbers', \"samples' names\""):
        joined("123", write(f",arm\n{rows}"))
    assert list(joined(numbers, write(f"sample,arm\n{rows}"))["arm"]) == list("abc")


def test_a_sheet_with_a_row_for_each_run(write):
    obs = joined("AB", write("sample,fastq_1,arm\nB,b.fq,y\nA,a1.fq,x\nA,a2.fq,x\n"))
    assert obs.to_dict("list") == {"fastq_1": ["a1.fq; a2.fq", "b.fq"], "arm": ["x", "y"]}


@pytest.mark.parametrize("samples", [["GSM2", "GSM1"], ["B", "A"]])
def test_geos_series_matrix_as_the_clinical_table(samples, write):
    facts = '!Sample_title\t"A"\t"B"\n!Sample_characteristics_ch1\t"age: 51"\t"age: 52"\n'
    text = f'{facts}!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n!series_matrix_table_end\n'
    assert list(joined(samples, write(text, "GSE1_series_matrix.txt"))["age"]) == [52, 51]
