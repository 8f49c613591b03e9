import pytest

from unbulk._io.samples import is_tcga_normal, match_samples

PATIENT = "TCGA-A1-A0SB"


def barcodes(*endings):
    return [PATIENT + ending for ending in endings]


@pytest.mark.parametrize(
    ("names", "others", "expected"),
    [
        (["b", "a", "c"], ["a", "b"], [1, 0, -1]),
        (["s-1", "12 b", 7], ["7", "X12.B", "S.1"], [2, 1, 0]),
        (["a1", "A1"], ["A1"], [-1, 0]),
        (["CD8+", "CD8-"], ["cd8-", "cd8+"], [1, 0]),
        (["S1"], ["S10", "S1-b"], [-1]),
        (barcodes("-01A-11R-A144-07"), ["tcga.a1.a0sb.11", "tcga.a1.a0sb.01"], [1]),
        (barcodes("-01A-11R-A144-07"), barcodes("-01B-11D-A142-09", "-01A-11D-A142-09"), [1]),
        (barcodes("-01A", "-01B"), barcodes("-01"), [0, 0]),
        (barcodes("-01"), barcodes("-11", "-06", "-10A"), [-1]),
        (barcodes(""), barcodes("-10A", "-01A"), [1]),
        (barcodes(""), barcodes("-11A"), [-1]),
        (barcodes("-11A", "-01A"), barcodes(""), [-1, 0]),
    ],
)
def test_ids_join_by_name(names, others, expected):
    assert list(match_samples(names, others)) == expected


def test_a_patients_facts_reach_all_of_their_samples():
    assert list(match_samples(barcodes("-01A", "-06", "-11A"), barcodes(""), per_patient=True)) == [0, 0, 0]
    assert list(match_samples(barcodes("-01A"), barcodes("-11A"), per_patient=True)) == [-1]


@pytest.mark.parametrize(
    ("names", "others"),
    [
        (barcodes(""), barcodes("-01", "-06")),
        (barcodes("-01"), barcodes("-01A", "-01B")),
        (barcodes("-01", "-06"), barcodes("")),
        (["s 1"], ["S-1", "S.1"]),
        (["S-1", "S_1"], ["S.1"]),
        (["a"], ["a", "a"]),
    ],
)
def test_an_ambiguous_match_shows_the_ids(names, others):
    with pytest.raises(ValueError, match="ambiguous") as error:
        match_samples(names, others)
    assert all(repr(name) in str(error.value) for name in [*names, *others])


def test_normals_are_told_by_their_code():
    assert list(is_tcga_normal([*barcodes("", "-01A", "-11A", ".10"), "N-11"])) == [False, False, True, True, False]
