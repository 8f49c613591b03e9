"""Tell the human genome build from positions, since few files state it."""

import pandas as pd

_HG19 = [249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022, 141213431, 135534747]
_HG19 += [135006516, 133851895, 115169878, 107349540, 102531392, 90354753, 81195210, 78077248, 59128983, 63025520]
_HG19 += [48129895, 51304566]
_HG38 = [248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636, 138394717, 133797422]
_HG38 += [135086622, 133275309, 114364328, 107043718, 101991189, 90338345, 83257441, 80373285, 58617616, 64444167]
_HG38 += [46709983, 50818468]
_LENGTHS = pd.DataFrame({"hg19": _HG19, "hg38": _HG38}, index=[str(number) for number in range(1, 23)])
BUILDS = tuple(_LENGTHS.columns)
AUTOSOMES = _LENGTHS.index


def infer_build(chromosome: pd.Series, position: pd.Series) -> str | None:
    """Name the one build whose chromosomes are long enough for all these positions; None if both are, or neither."""
    farthest = position.groupby(chromosome.to_numpy()).max().reindex(AUTOSOMES)
    fits = ~_LENGTHS.lt(farthest, axis=0).any()
    return str(fits.idxmax()) if fits.sum() == 1 else None
