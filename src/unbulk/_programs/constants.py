"""The constants of programmes and niches, chosen on the data of `benchmarks/programs*.py`."""

# What programmes are learned from
MOST_ROWS = 2000  # samples, or pools of spots
FEWEST_ROWS = 16  # under this, a half has too few samples for a correlation to mean anything
POOL_READS = 3000  # of the part, in a pool of neighbouring spots
LEAST_RELATIVE_SHARE = 0.25  # of the part's 90th percentile: below it, a profile is mostly the fit's prior
PSEUDO_CPM = 2.0
N_GENES = 4000
FEWEST_GENES = 30
RIDGE = 0.1  # the penalty for each sample, in the regression of genes on standardised shares and depth
# These follow the patient's sex, the blood in a sample or the library's preparation, whichever cell they are put in.
NUISANCE_GENES = (
    r"XIST|TSIX|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|RPS4Y\d|ZFY|PRKY|TXLNGY|NLGN4Y|TMSB4Y|TTTY\d+"
    r"|MT-.+|MTRNR2L\d+|HB[ABDG]\d?|HB[AB]-.+|IG[HKL][VJC](?:\d.*)?|IGH[ADEGM]\d?|IGLL5|MALAT1|NEAT1"
    r"|H1-[1-6]|H2[AB]C\d+|H[34]C\d+|HIST\d.+"
)

# The factorisation
N_COMPONENTS = 24
TAIL = 3.0  # the standard deviations past which a gene belongs to a component
FEWEST_MEMBERS = 5
MOST_MEMBERS = 150
POWER = 4  # of a gene's correlation with a programme, in its weight
SPOT_ROUNDS = 2  # a slide has broad gradients of permeabilisation, which fill the first round
LEAST_RELATIVE_CORRELATION = 0.44  # of the best gene's; many weak genes would carry a small programme off
N_STEPS = 4
HALF_STEPS = 3
N_SPLITS = 12
LEAST_Z = 4.5  # of the members' correlations: among 4,000 genes, chance reaches about 3.7
LEAST_SPREAD = 0.2  # the log2 SD that the members share: errors in the shares move a part's markers by less
# A programme is another part's if its genes are unreliable and its size follows that part's share.
LEAK_RELIABILITY, LEAK_CORRELATION = 0.5, 0.25
LEAK_SHARE = 0.9  # with two parts: the part's share of the programme's reads, over its share of all
RIM_VARIANCE = 0.15  # of a programme of spots that the distance to the section's rim may explain
LEAST_STABILITY = 0.72
SAME_PROGRAMME = 0.8  # the correlation of scores past which the less stable of two is dropped
SAME_GENES = 0.5  # and that of weights

# Scores
PRIOR_CV = 0.5  # of a programme's level among a slide's spots
LASSO = 0.2  # about the largest correlation with a share, or with depth, that a score keeps
NAME_SHARE = 0.1  # of a programme's weight, on the set that names it
NAME_PVALUE = 1e-5

# Niches
MOST_NICHES = 10
FEWEST_A_NICHE = 8  # samples or spots, on average
MOST_POINTS = 6000
OWN_WEIGHT = 0.5  # of a spot against its neighbourhood
LEAST_SD = 0.01  # added to a share's, so that a type which is nearly absent does not count as much as the others
DETAIL_VARIANCE = 2.0  # all programmes together count as this many types, and so do all states
SPOT_DETAIL_VARIANCE = 0.5  # a spot's scores are noisy, and bulk cannot show a niche that rests on them
CORE = 0.5  # of the median distance from the average: nearer than this, a direction counts for less
JACCARD_TOLERANCE = 0.05  # a larger number of niches wins if it is nearly as stable
SOUND_JACCARD = 0.9  # or reaches this
CLEAR_JACCARD, LEAST_JACCARD = 0.97, 0.6  # what two niches need to compete, and what over three need
FEWEST_SLIDES = 4  # for halves of whole slides; fewer are cut into tiles
RECURRING_SHARE = 0.02  # of a slide's spots
LEAST_AUTOCORRELATION = 0.1
NAMING_SD = 0.5

# Transfer
LEAST_FOUND = 0.5  # of a programme's weight, or of the niches' regression, on genes that the target has
MOST_TILES, N_DISCS = 1500, 800
FEWEST_A_DISC = 15  # spots
PSEUDO_FOLD = 0.3  # of a gene's mean
SHARE_ERROR, RELATIVE_ERROR = 0.02, 0.5  # of a share in bulk against the spots': absolute, and in its SDs
GENE_RIDGE = 0.1  # the penalty for each disc, in a gene's mean variance
FAINT_GENE = 0.4  # of the mean gene's reads: such a gene counts a quarter
GENE_WEIGHT = 0.7  # more suits sums of spots, and less suits real bulk
SOFT_SHARE = 0.04  # the width of the bend at a share of 0
