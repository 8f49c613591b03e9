import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.mark.filterwarnings("ignore:.*low counts")
@pytest.mark.parametrize("part", [None, "bulk", "Cancer"])
def test_a_score_follows_its_genes_and_not_the_depth(lab, part):
    rng = np.random.default_rng(0)
    sets = {f"set{index}": list(rng.choice(lab.genes, 30, replace=False)) for index in range(9)}
    active, depth = rng.random(400) < 0.25, rng.lognormal(6, 0.8, 400)
    factors = np.where(np.outer(active, lab.genes.isin(sets["set0"])), 2.0, 1.0)
    spots = lab.section(side=20, depth=depth, factors=factors, shares=np.tile([0.7, 0.2, 0.1], (400, 1)))
    if part:
        ub.tl.prism(spots, lab.reference)
    ub.tl.signatures(spots, sets)
    scores = ub.get.signatures(spots, part or "bulk")
    assert scores.corrwith(pd.Series(np.log(depth), scores.index)).abs().max() < 0.15
    # Twice the counts are 0.8 of the mean more, less the rise of the total and of the controls.
    assert scores["set0"][active].mean() - scores["set0"][~active].mean() == pytest.approx(0.6, abs=0.2)


def test_an_empty_spot_and_an_unmeasured_set_have_no_score(lab):
    spots = lab.section(side=5, depth=np.r_[0, np.full(24, 500)])
    with pytest.warns(UserWarning, match="unknown"):
        ub.tl.signatures(spots, {"known": list(lab.genes[:20]), "unknown": ["A", "B", "G1"]})
    scores = ub.get.signatures(spots, "bulk")
    assert list(np.flatnonzero(scores["known"].isna())) == [0]
    assert scores["unknown"].isna().all()
