"""Download pinned files into the cache, and read the ones that R wrote."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from unbulk._core.log import shows_progress

HOST = "https://raw.githubusercontent.com"
_RETRIES = 3  # pooch waits 1, 2 and 3 seconds before them
_INSTAPRISM = "humengying0907/InstaPrismSourceCode/48359c3e518e3833e3325eb3e419c300a69add29"
_DEMIXSC = "wwylab/DeMixSC/697cc9551502460413ad5939d35415968562b04a"
_HER2ST = "almaan/her2st/85df7411b987a7dec3feff9718b869a7a82091ec"
_TIDYESTIMATE = "KaiAragaki/tidyestimate/ab68ceb3a297d32cf9b443dfb9b3f7df4638497e"
_NANOSTRING = "Nanostring-Biostats/CellProfileLibrary/9698cc40641940581eac92a2bf21cdcbadb49367/Human/Adult"
_GSEA = "GSEA-MSigDB/GSEA.jl/d4dfc415029a364488cd10b598762dbdbb23b3a7"

# Each file's folder at a fixed commit, and its SHA-256.
FILES = {
    "BRCA_refPhi.RDS": (f"{_INSTAPRISM}/refPhi", "a732cbda7d8c768220d5d870dc1d7910b1a0ee5e2b9891a6da3f72f6763a56c8"),
    "LUAD_refPhi.RDS": (f"{_INSTAPRISM}/refPhi", "ea7dc20283493431ad78d85e40a1270d12bed44ef375531dfeabceccd5c27e95"),
    "SKCM_refPhi.RDS": (f"{_INSTAPRISM}/refPhi", "66f13f3661bf170ef3cc5d1d93a03f57b9bf9970beaf30546a73aacf4f047ae4"),
    "Liver_HCA.RData": (_NANOSTRING, "27273ad02931f7aaa700a3e5e9f2a5448785aa5badb39c5c9b94e56338cb9b68"),
    "Pancreas_HCA.RData": (_NANOSTRING, "b07c5efbec22237097245426172242e54d8e1abb67e389e396bfd32b1cdf18ac"),
    "Prostate_Henry.RData": (_NANOSTRING, "bfc8813f12acd5b6f29742a749730121aa97d23baf2d37766aa901b1a8a285a6"),
    "Skin_HCA.RData": (_NANOSTRING, "0354b13b38b85b17bd3c76301f3f5b3dc32881c7530d5f80e1fe36de99a3478c"),
    "Brain_Darmanis.RData": (_NANOSTRING, "0f97e62ac2430c39259c3946ec229a3ffe09cdecc70df194fbdbad7bcadd75ed"),
    "hgsc_benchmark_bulk.rda": (f"{_DEMIXSC}/data", "f5fc39ff2c85d7f1241c2123e6d1c3ae0809d9b4c964083f6c88d47e4bf97207"),
    "hgsc_benchmark_pseudobulk.rda": (
        f"{_DEMIXSC}/data",
        "99281a1b590b468081fe8c4acfbf429b9e21bae35034e2d5f364f8d99334e5c9",
    ),
    "hgsc_benchmark_reference.rda": (
        f"{_DEMIXSC}/data",
        "ec59ca37dbc5ff241186f8273dcf093d660a18a2a64c866a4cfe24435e2bfe0c",
    ),
    "hgsc_lee_cohort_raw_counts.rda": (
        f"{_DEMIXSC}/data",
        "aa5b798cae94128470b92798ba6d1ef99a4a1d6698d6f064beb96fc4e8e34826",
    ),
    "hgsc_lee_cohort_clinical_info.rda": (
        f"{_DEMIXSC}/data",
        "cdb6badb4a8997b2c145be25f155a9bf18aabbc5edef736ec9850e3291eeea0f",
    ),
    "G2.tsv.gz": (f"{_HER2ST}/data/ST-cnts", "9d51a5ed85bdf60069dcf51beeffba4e90e35e8630ec3b707a2453ffdd608e3b"),
    "G2_selection.tsv": (
        f"{_HER2ST}/data/ST-spotfiles",
        "abae30bb6f434cb2aae34b8ef56da6b613c840d48c49279d55f4600ad496245c",
    ),
    "G2_labeled_coordinates.tsv": (
        f"{_HER2ST}/data/ST-pat/lbl",
        "8466275647ad125569ee94d099cc7b78c15028968ba1dd267a85a81c001a16ff",
    ),
    "H1.tsv.gz": (f"{_HER2ST}/data/ST-cnts", "90b391782535f38c9ab20fe8b38f44ebbfdad2201075a677a198cbef12c29b07"),
    "H1_selection.tsv": (
        f"{_HER2ST}/data/ST-spotfiles",
        "fc9cc5bad3a1e26e48f435696259df38b500042a9565486c15fd37ab7d8f9ed6",
    ),
    "H1_labeled_coordinates.tsv": (
        f"{_HER2ST}/data/ST-pat/lbl",
        "b65cbc99ed7a01281bc2eb87be87b902312e47ca91bc1f00ff351489b78434c3",
    ),
    "SI_geneset.gmt": (
        f"{_TIDYESTIMATE}/inst/extdata",
        "bfd34f3f811656a5781521d9e59b513bc34c45692ad35afdd81c3879d7a187ca",
    ),
    "common_genes.txt": (
        f"{_TIDYESTIMATE}/inst/extdata",
        "fabb5fbd4fb5f344b4b5b2dc0b753b008c425acfdb836a51c2eb720a07170a7c",
    ),
    "h.all.v2022.1.Hs.symbols.gmt": (
        f"{_GSEA}/data/FeatureSetEnrichment",
        "544eb584f83d3b67d5d9628a84f9654ab13c07abcc901441971f39a0d90b5eae",
    ),
}


def fetch(name: str) -> Path:
    """Return the file's place in the cache, after downloading it if it is missing or damaged."""
    import pooch
    from requests import RequestException

    folder, checksum = FILES[name]
    url = f"{HOST}/{folder}/{name}"
    cache = Path(os.environ.get("UNBULK_DATA_DIR") or pooch.os_cache("unbulk")).expanduser()
    by_hand = f"Try again, or download it elsewhere and put it in {cache} (UNBULK_DATA_DIR moves that folder)."
    files = pooch.Pooch(cache, f"{HOST}/{folder}/", {name: checksum}, retry_if_failed=_RETRIES)
    try:
        return Path(files.fetch(name, progressbar=shows_progress()))
    except RequestException as error:
        raise ConnectionError(f"Could not download {url}. {by_hand}") from error
    except ValueError as error:
        raise ValueError(f"What came from {url} has the wrong checksum, and was discarded. {by_hand}") from error


def fetch_rda(name: str) -> Any:
    """Return the object that an R data file holds under its own name."""
    import rdata

    return rdata.read_rda(fetch(f"{name}.rda"))[name]
