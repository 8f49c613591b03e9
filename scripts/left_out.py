"""Score benchmarks/tissue.py with shipped weights that have not seen the cohort's organ.

python scripts/left_out.py [CASE ...]

The copy-number baseline and the RNA purity model are fitted again without it. scripts/fit_prism.py does the same for
the weights of the evidence for cancer.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import fit_copy_number_baseline as copy_number
import numpy as np
import pandas as pd
import train_rna_purity as rna
from _rna_purity_data import NORMAL_ORGANS

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

import tissue

# Each organ's studies. The last four share some of TCGA's normal tissues, and are left out together.
STUDIES = {"breast": "brca|breast", "lung": "luad|lung", "skin": "skcm|melanoma", "blood": "blood|pbmc"}
OTHER_STUDIES = "lihc|chol|gbm|normals|ucs"
ORGANS = {"brca": "breast", "brca_normals": "breast", "cancer_lines": "breast", "luad": "lung"}
ORGANS |= {f"any_{organ.replace(' ', '_')}": organ for organ in ("liver", "bile duct", "uterus", "brain", "normals")}
ORGANS |= {"any_breast": "breast", "any_lung": "lung", "any_lines": "breast"}


@cache
def baseline_without(pattern: str) -> copy_number.Baseline:
    """Fit the copy-number baseline without some studies."""
    names = copy_number.TISSUE + copy_number.ONLY_CANCER + copy_number.OTHERS
    return copy_number.fit_baseline([copy_number.load(study) for study in names if not re.search(pattern, study)])


@cache
def rna_models() -> dict[str, rna.RnaModel]:
    """Fit the RNA purity model without each cancer's organ, and without the organs of TCGA's other normals."""
    blank = rna.blank_model()
    sets, tissues = rna.read_samples(blank)
    cancers, blood = (
        [s for s in sets if s.purity is not None],
        np.vstack([s.scores for s in sets if s.organ == "blood"]),
    )
    rests = {organ: [other for other in cancers if other.organ != organ] for organ in (*rna.CANCERS, "normals")}
    models = {organ: rna.fit_purity(blank, rest, blood, organ) for organ, rest in rests.items()}
    scores = {c.organ: rna.mean_purity(rests[c.organ]) + models[c.organ].purity_scores(c.scores)[:, 0] for c in cancers}
    for organ, rest in rests.items():
        organs = NORMAL_ORGANS.values() if organ == "normals" else [organ]
        patterns = [rna.TISSUES.get(name, name) for name in organs]
        others = [s for s in sets if rna.TISSUES.get(s.organ, s.organ) not in patterns]
        unseen = tissues.scores[~tissues.values.index.str.contains("|".join(patterns), case=False)]
        model = rna.fit_normal(rna.fit_scale(models[organ], rest, [scores[c.organ] for c in rest]), others, unseen)
        models[organ] = rna.by_influence(model)
    return models


@contextmanager
def weights_without(organ: str) -> Iterator[None]:
    """Let `tl.prism` use weights that have not seen an organ."""
    baseline, model = baseline_without(STUDIES.get(organ, OTHER_STUDIES)), rna_models().get(organ, rna_models()["skin"])
    with (
        mock.patch("unbulk._prism.adaptive.survey.load_baseline", lambda: baseline),
        mock.patch("unbulk._prism.adaptive.presence.load_model", lambda: model),
    ):
        yield


if __name__ == "__main__":
    errors = {}
    for name in sys.argv[1:] or ORGANS:
        with weights_without(ORGANS[name]):
            errors[name] = tissue.run(tissue.EVERY_CASE[name]())
    print(pd.DataFrame(errors).T.round(3).to_string())
