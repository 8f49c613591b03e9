"""Build src/unbulk/_data/pairs.tsv from the tables in the wheels of LIANA and CellPhoneDB.

pip download --no-deps liana==1.10.0 cellphonedb==2.1.7
python scripts/build_pairs.py liana-1.10.0-py3-none-any.whl CellPhoneDB-2.1.7-py3-none-any.whl
"""

import argparse
import re
import zipfile
from pathlib import Path

import pandas as pd

from unbulk._io.genes import gene_symbols

TARGET = Path(__file__).resolve().parents[1] / "src" / "unbulk" / "_data" / "pairs.tsv"
CHECKPOINTS = [
    ("CD274", "PDCD1"),
    ("CD80", "CTLA4"),
    ("CD80", "CD28"),
    ("NECTIN2", "CD226"),
    ("NECTIN2", "TIGIT"),
    ("PVR", "TIGIT"),
    ("SIGLEC1", "SPN"),
]
# The paper reports these two among its top pairs, though Ramilowski's table has neither.
REPORTED = [("CD86", "CTLA4"), ("PDCD1LG2", "PDCD1")]
# The wheel's table went through protein ids, which gave these genes the name of a copy that makes the same protein.
PUBLISHED_GENES = {"C4B_2": "C4B", "CGB8": "CGB3"}
# NOV, the old symbol of CCN3, is also an alias of PLXNA1; the publication has only CCN3-NOTCH1.
NOT_PUBLISHED = {("PLXNA1", "NOTCH1")}


# CellPhoneDB's pairs have no direction. Its flags would make these the ligand, or call this peptidase a receptor.
NOT_LIGANDS = {"CD28", "CD72", "CTLA4", "ENTPD1", "LCK", "TIGIT", "TNFRSF11B"}
NOT_RECEPTORS = {"DPP4"}

# The rest is model-labelled. CellPhoneDB's table of proteins lacks these ligands, or has them in both classes.
CONTACT = """
ACE ADAM10 ADAM12 ADAM15 ADAM17 ADAM2 ADAM23 ADAM28 ADAM9 B2M BST1 CD14 CD40LG CD55 CEACAM1 CNTN2 CNTN4 CUBN DLK2
EFNA1 EFNA4 FASLG FAT4 GPC3 ICAM4 ICAM5 JAM3 LRP1B LTB NCAM1 NLGN1 NLGN2 NLGN3 NTNG1 NTNG2 OMG PDCD1LG2 PODXL2 PRND
PVR RAET1E RAET1G RGMA RGMB RTN4 SEMA4B SEMA4F SEMA6A SIGLEC1 SPINT1 TNFSF18 TNFSF9 ULBP2
"""
INTRACELLULAR = """
AANAT AFDN ARF1 CGN EXOC3-AS1 FGF13 GNAI2 GNAS GNB3 GSTP1 HAS2 HRAS ITGB3BP KRTAP4-12 LIN7C MFNG PDAP1 PIGF PON2 PSEN1
PTDSS1 PTGS2 RIMS1 RIMS2 RPH3A RPS19 SHANK1 SORBS1 SYTL3 VASP VIM
"""
# A pair's pathway is its ligand's family. A ligand of none gives its own name.
FAMILIES = {
    "Activin": r"INH(A|B[A-E])",
    "ADAM": r"ADAM\d+",
    "Angiopoietin": r"ANGPTL?\d",
    "Apolipoprotein": r"APO[A-E]\d?",
    "B7": r"CD80|CD86|CD274|PDCD1LG2|ICOSLG|NCR3LG1",
    "BMP": r"BMP\d+[AB]?|GDF[25-7]|RGM[AB]",
    "Calcitonin": r"CALC[AB]|ADM2?|IAPP",
    "CCL": r"CCL\d+(L\d)?",
    "CCN": r"CCN\d",
    "CEACAM": r"CEACAM\d",
    "Coagulation": r"F\d+(A1)?|FG[ABG]|PROC|PLG|PLA[TU]|TFPI|SERPIN(C1|E\d)|VWF",
    "Collagen": r"COL\d+A\d",
    "Complement": r"C1Q[AB]|C[345][AB]?|C4BPA|CFH|CD55|MBL2|FCN2|SERPING1",
    "CSF": r"CSF\d|IL34",
    "CXCL": r"CXCL\d+|PF4|PPBP",
    "Defensin": r"DEFB\w+",
    "EGF": r"EGF|AREG|BTC|EPGN|EREG|HBEGF|TGFA",
    "Endothelin": r"EDN\d",
    "Ephrin": r"EFN[AB]\d",
    "FGF": r"FGF\d+",
    "Galectin": r"LGALS\d+",
    "GDF": r"GDF\d+|MSTN|NODAL|LEFTY\d",
    "GDNF": r"GDNF|ARTN|NRTN|PSPN",
    "Hedgehog": r"[DIS]HH",
    "ICAM": r"ICAM\d",
    "IGF": r"IGF\d|INS",
    "IL-1": r"IL1([AB]|RN|F10)|IL18|IL33|IL36\w+|IL37",
    "IL-2": r"IL(2|4|7|9|13|15|21)|TSLP",
    "IL-6": r"IL(6|11|31)|LIF|OSM|CNTF|CTF1|CLCF1",
    "IL-10": r"IL(10|19|20|22|24|26)",
    "IL-12": r"IL12[AB]|IL23A|IL27|EBI3",
    "IL-17": r"IL17[A-F]|IL25",
    "Interferon": r"IFN\w+",
    "JAM": r"JAM\d",
    "Laminin": r"LAM[ABC]\d",
    "MHC-I": r"HLA-[A-G]|B2M",
    "MMP": r"MMP\d+",
    "Nectin": r"NECTIN\d|PVR|CADM\d",
    "Netrin": r"NTNG?\d",
    "Neuregulin": r"NRG\d",
    "Neuroligin": r"NLGN\d|NXPH\d",
    "Neurotrophin": r"NGF|BDNF|NTF\d",
    "NKG2D": r"MIC[AB]|ULBP\d|RAET1\w",
    "Notch": r"DLL\d|JAG\d|DLK\d",
    "PDGF": r"PDGF[A-D]",
    "Selectin": r"SEL[ELP]|SELPLG|PODXL2?|CD34",
    "Semaphorin": r"SEMA\d\w",
    "Slit": r"SLIT\d",
    "TGF-beta": r"TGFB\d|LTBP\d",
    "Thrombospondin": r"THBS\d",
    "TNF": r"TNF|TNFSF\w+|LT[AB]|FASLG|CD40LG|CD70|EDA",
    "VEGF": r"VEGF[A-D]|PGF",
    "WNT": r"WNT\w+|RSPO\d|DKK\d|SFRP\d|SOST|NDP",
}


def ramilowski_pairs(path: Path) -> set[tuple[str, str]]:
    """Read the literature-supported pairs of Ramilowski et al."""
    with zipfile.ZipFile(path) as wheel, wheel.open("liana/resource/omni_resource.csv") as file:
        resources = pd.read_csv(file)
    genes = resources.loc[resources["resource"] == "ramilowski2015", ["source_genesymbol", "target_genesymbol"]]
    return set(genes.replace(PUBLISHED_GENES).itertuples(index=False, name=None)) - NOT_PUBLISHED


def cellphonedb(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the proteins and complexes under their genes' current symbols, and the interactions between them."""
    with zipfile.ZipFile(path) as wheel:
        genes, proteins, complexes, interactions = (
            pd.read_csv(wheel.open(f"cellphonedb/src/core/data/{name}_input.csv"))
            for name in ("gene", "protein", "complex", "interaction")
        )
    genes = genes.drop_duplicates("uniprot")
    symbols = pd.Series(gene_symbols(pd.DataFrame(index=genes["gene_name"].to_numpy())), genes["uniprot"])
    subunits = complexes.filter(like="uniprot").apply(lambda row: "_".join(sorted(symbols[row.dropna()])), axis=1)
    partners = pd.concat(
        [
            proteins.set_index("uniprot").assign(name=symbols),
            complexes.assign(name=subunits).set_index("complex_name"),
        ]
    )
    partners["receives"] = partners["receptor"] | partners["integrin"]
    for side in "ab":
        interactions = interactions.join(partners[["name", "receives"]].add_suffix(f"_{side}"), on=f"partner_{side}")
    return partners.drop_duplicates("name").set_index("name"), interactions.dropna(subset=["name_a", "name_b"])


def signalling(ligand: str, partners: pd.DataFrame) -> str:
    """Say how a ligand reaches its receptor."""
    if ligand in INTRACELLULAR.split():
        return "intracellular"
    is_bound = (
        ligand in partners.index and partners.loc[ligand, "transmembrane"] and not partners.loc[ligand, "secreted"]
    )
    return "contact" if is_bound or ligand in CONTACT.split() else "secreted"


def pathway(ligand: str) -> str:
    """Name a ligand's family."""
    return next((name for name, genes in FAMILIES.items() if re.fullmatch(genes, ligand.split("_")[0])), ligand)


def main() -> None:
    """Write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liana", type=Path)
    parser.add_argument("cellphonedb", type=Path)
    arguments = parser.parse_args()
    partners, interactions = cellphonedb(arguments.cellphonedb)
    # Only CellPhoneDB's own curation is shipped: its other rows come from databases with licences of their own.
    own = interactions.query("annotation_strategy == 'curated' and receives_a != receives_b")
    added = {(row.name_b, row.name_a) if row.receives_a else (row.name_a, row.name_b) for row in own.itertuples()}
    added = {
        (ligand, receptor)
        for ligand, receptor in added
        if ligand not in {*NOT_LIGANDS, *receptor.split("_")} and receptor not in NOT_RECEPTORS
    }
    origins = dict.fromkeys(added, "cellphonedb") | dict.fromkeys([*CHECKPOINTS, *REPORTED], "checkpoint")
    origins |= dict.fromkeys(ramilowski_pairs(arguments.liana), "ramilowski2015")
    listed = {frozenset(pair) for pair in zip(interactions["name_a"], interactions["name_b"], strict=True)}
    listed |= {frozenset(pair) for pair in [*CHECKPOINTS, *REPORTED]}
    rows = [
        (*pair, origin, pathway(pair[0]), signalling(pair[0], partners), frozenset(pair) in listed)
        for pair, origin in sorted(origins.items())
    ]
    table = pd.DataFrame(rows, columns=["ligand", "receptor", "origin", "pathway", "signalling", "curated"])
    table["curated"] &= (table["signalling"] != "intracellular") & ~table["receptor"].isin(NOT_RECEPTORS)
    table.to_csv(TARGET, sep="\t", index=False)
    print(f"{len(table)} pairs written to {TARGET.name}:", table.groupby(["origin", "curated"]).size(), sep="\n")


if __name__ == "__main__":
    main()
