"""The constants of the cell-type test. Logs are natural; a `term` spans 1 between the two groups."""

import numpy as np

# The regression of each gene
PSEUDO_LEVEL = np.float32(0.05)  # pseudocount, over the gene's mean, so that zeros are no outliers
LEVEL_FLOOR = 0.1  # a type's level has a prior SD of its mean profile plus this: it may make a gene that it lacks
CURVATURE_SAMPLES = 5.0  # that a cohort counts as, to tell a response to a type's share from that type's own reads
HUBER = 2.0  # residuals are winsorised at this many SDs, as amplifications give real tumours heavy tails
CHANCE_SPREAD = 1.7  # a gene's sandwich variance counts where it is more than this many times the model's
MOST_PRIOR_DF = 30.0  # of the moderated variance

# What the genes share
FEWEST_GENES = 20  # fewer cannot serve as each other's controls
PANEL_GENES = 2500  # enough to learn from; more only cost time
WEIGHT_LIMITS = (0.2, 2.0)  # of a sample's relative precision, as one over an SD
HIGHEST_CORRELATION = 0.95  # within patients; keeps the whitening stable
DF_PER_FACTOR, GENES_PER_FACTOR = 3, 50  # what a hidden factor needs, to be estimated at all
FACTOR_ERROR = 0.15  # the part of the variance that the factors remove which stays in a change's error
DRIFT_SD = 0.2  # the prior's, of the bias between the groups in a type's log share
UNEVEN_DRIFT = 0.15  # the SD of that bias among the type's genes, over its mean
TUKEY = 4.0  # the biweight's cut-off in SDs: genes beyond it are no controls
INFLATION_LIMITS = (0.6, 1.5)  # of the median squared statistic, which genomic control divides out of the adjusted test
NO_CONTROLS = 2.0  # past this inflation most genes have changed, and can no longer serve as controls
PILOT_FDR = 0.05  # at which the genes are counted that choose between the two tests
STRAY_GENES = 2  # that the plain test may find alone by chance
WIDESPREAD = 200  # this many changed genes show how many more there are, and mostly come from the cancer cells
LEAST_SHARE = 0.1  # of unchanged genes at any level of expression, so that no gene's weight is extreme
EVEN_DISCOVERIES = 20  # pseudo-counts, spread over the levels of expression, so that a few discoveries set no weights

# Error in the shares, as the sum of the types' SDs: about 0.2 in solid tumours, and 0.6 in blood
CONFUSED_SHARES = 0.45  # from here on, a shift in composition can pass for a hidden factor
HIDDEN_SHIFT = 3.0  # the variance that such a shift adds to a t statistic, over samples times the squared shift
PATHWAY_BIAS = 0.3  # of a pathway's log change in a type, over the relative bias that the type's share may have

# Which type changed
SIZES = np.array([0.25, 0.5, 1.0, 2.0, 4.0])  # the prior's components: typical sizes of a type's log fold change
SIZE_SD = 0.4  # of the log of a size, within a component
SHARE_SD = 1.5  # of the logit of a type's part of a gene
TYPE_COUNT = 1.5  # the Dirichlet prior's changed genes in each type, so that a few cannot all vouch for one
SIZE_COUNT = 50.0  # the same for the sizes: a type with fewer changes takes those of all types
MALIGNANT_PART = 0.03  # cancer cells are about as likely to change any gene of which they make more than this
MALIGNANT_ODDS = 1.7  # the learned rates take a normal type's error of share for its changes; this evens the mistakes
NORMAL_SD = 0.8  # normal cells seldom leave a larger SD between patients in a gene's log level, and cancers often do
MOST_SAMPLES = 40.0  # that a group counts as, since cancer cells' genes also follow the shares a little
SHARE_FLOOR = 0.1  # over its mean: a type is seldom as absent as its share says
PROGRAMME_ERROR = 0.3  # of a change that is predicted from the hidden factors, over its size
EFFECT_SD = 1.5  # the prior's, of a type's log fold change in the estimates
ESTIMATE_SHARE_SD = 0.45  # SHARE_SD for the estimates, with heavy tails: a wide one would inflate every fold change
SOME_DOUBT = 0.1  # from this probability of another source on, it is a type's p-value
EVEN_ODDS = 0.05  # the least adjusted p-value of a call that is as likely wrong as right, however sure the others
