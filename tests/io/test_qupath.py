import pytest

import unbulk as ub

DAB = "ROI: 0.50 µm per pixel: DAB: Mean"
ANNOTATIONS = f"""Image|Object type|Name|Classification|Parent|Num Positive|{DAB}|Area µm^2
007.svs|Annotation||Tumor|Root object (Image)|50|0.625|1000.5
007.svs|Annotation||Stroma|Root object (Image)|20|0.125|4000
T 2.1.ome.tif - 20x|Annotation|edge|Tumor|Root object (Image)|5|NaN|500
T 2.1.ome.tif - 20x|Annotation|||Root object (Image)|1|0.3|10
"""
CELLS = """Image|Name|Class|Parent|Cell: Area|Subcellular: DAB: Num spots estimated
a.ndpi|Tumor: 2+|Tumor: 2+|Stroma|80|7.5
a.ndpi|Subcellular spot: DAB object|Subcellular spot: DAB object|Tumor: 2+|NaN|NaN
a.ndpi|Negative|Negative|Annotation (Stroma)|60|0
a.ndpi|PathCellObject||PathAnnotationObject|60|3
"""


def read(tmp_path, text, *arguments, separator="\t", encoding="utf-8", **options):
    path = tmp_path / "measurements.txt"
    path.write_text(text.replace("|", separator), encoding)
    return ub.pp.read_qupath(path, *arguments, **options).drop(columns=["region", "gene"]).to_numpy().tolist()


@pytest.mark.parametrize(("separator", "encoding"), [("\t", "utf-8"), (",", "utf-8-sig"), (";", "utf-8")])
def test_annotations_are_weighted_by_area(tmp_path, separator, encoding):
    text = ANNOTATIONS.replace("0.625", "0,625").replace("0.125", "0,125").replace("0.3|", "0,3|")
    rows = read(
        tmp_path, text if separator == ";" else ANNOTATIONS, {"KRT8": DAB}, separator=separator, encoding=encoding
    )
    assert rows == [["007", "Tumor", 0.625, 1000.5], ["007", "Stroma", 0.125, 4000]]


def test_an_annotations_count_becomes_a_density(tmp_path):
    assert read(tmp_path, ANNOTATIONS, {"CD8A": "num positive"})[1:] == [
        ["007", "Stroma", 0.005, 4000],
        ["T 2.1", "Tumor", 0.01, 500],
    ]


def test_cells_take_their_class_or_else_their_parents(tmp_path):
    spots = {"SFRP1": "Subcellular: DAB: Num spots estimated"}
    assert read(tmp_path, CELLS, spots) == [["a", "Tumor", 7.5, 1], ["a", "Stroma", 0, 1]]
    assert [row[1] for row in read(tmp_path, CELLS, spots, compartment_key="Parent")] == ["Stroma", "Stroma"]


def test_bad_tables_name_the_cause(tmp_path):
    with pytest.raises(KeyError, match=r"no single column 'DAB mean'. It has 'ROI: 0.50"):
        read(tmp_path, ANNOTATIONS, {"KRT8": "DAB mean"})
    with pytest.raises(ValueError, match="must hold numbers, but has 'edge'"):
        read(tmp_path, ANNOTATIONS, {"KRT8": "Name"})
    with pytest.raises(ValueError, match="compartment_key"):
        read(tmp_path, "Image|DAB\na|1\n", {"KRT8": "DAB"})
    with pytest.raises(ValueError, match="both a value and a compartment"):
        read(tmp_path, "Image|Class|DAB\na|Positive|1\n", {"KRT8": "DAB"})
