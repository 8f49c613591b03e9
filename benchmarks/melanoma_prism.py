"""The PRISM paper's melanoma experiment: `python benchmarks/melanoma_prism.py [MODEL]`.

Splits all 472 TCGA melanoma samples, as stored, against the cell states of Tirosh et al. (2016).
"""

import sys

import pandas as pd
from _data import read, reference_of
from _measure import measure
from accuracy import PEERS

import unbulk as ub

model = sys.argv[1] if sys.argv[1:] else "paper"

bulk, states = read("bulk/tcga_skcm_counts"), read("single_cell/melanoma_tirosh2016_states")
malignant = states.uns["malignant"]
reference = reference_of(states)
ub.tl.prism(bulk[:4].copy(), reference, model=model)  # compiles the kernels
with measure(f"{bulk.n_obs} samples x {bulk.n_vars} genes") as cost:
    ub.tl.prism(bulk, reference, model=model)

matrices = sum(layer.nbytes for layer in bulk.layers.values()) / 1e9
print(f"{1e3 * cost.seconds / bulk.n_obs:.1f} ms a sample; input and results take {matrices:.2f} GB")
print(bulk.obs["prism_status"].value_counts().to_string())
fractions = ub.get.fractions(bulk)
print("Mean shares:", fractions.mean().round(3).to_dict())
tumours = bulk.obs[bulk.obs["sample_type"] != "normal"]
for column in ("purity_absolute", "purity_ascat"):
    purity = tumours[column].dropna()
    print(f"r of the malignant share with {column}: {fractions[malignant].corr(purity):.3f} (n = {len(purity)})")
peers = pd.read_csv(PEERS, sep="\t").query("case == 'tcga_skcm'")
print("The peers' r with ABSOLUTE:")
print(peers.assign(r=1 - peers["error"]).drop(columns=["case", "metric", "error"]).round(3).to_string(index=False))
