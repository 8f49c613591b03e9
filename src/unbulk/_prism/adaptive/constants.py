"""Every constant of the adaptive model. scripts/fit_prism.py refits those marked "fitted", and checks the "tuned"."""

# The reference. Levels are shares of a type's reads; variances are of natural logs.
MOST_STATES = 90  # over all types; more are merged, since a fit's cost grows with their square
LEAST_CANCER_STATES = 16  # that the cancer keeps all the same
OVERDISPERSION = 2.0  # of summed cells, over Poisson counts
FULL_WEIGHT_READS = 3e4  # a patient with far more reads than this is as good as any other
PSEUDOCOUNT = 0.6  # reads given to a gene that a type never showed, if other types express it
LEAST_PSEUDOCOUNT = 0.03  # and if they do not
INFORMATIVE_READS = 10.0  # expected reads at which a row's log ratio gets half its weight
EXPRESSED = 2e-5
LOG_FLOOR = 1e-5  # added to levels before their ratio is taken
NORMAL_VARIANCE, MALIGNANT_VARIANCE = 0.13, 0.3  # the prior between patients, for a strongly expressed gene
VARIANCE_PRIOR_DF = 10.0
BLENDED_VARIANCE = 0.15  # the part of a type's variance that a blend of its states leaves
# Prior SDs of the cancer's moves towards all normal types, and towards each of the nearest normal states. Tuned.
TOWARDS_TYPE, TOWARDS_LOOK_ALIKE = 0.15, 0.4
N_LOOK_ALIKES = 3
LOOK_ALIKE_DISTANCE = 1.1  # the root mean square log ratio past which a type is no look-alike
LARGEST_MOVE = 3.0  # of one gene, so that a look-alike's strong markers stay its own

# The genes that shares are fitted on, and their weights. Tuned.
N_GENES = 1800
LEVEL_EXPONENT = 0.33
LINEAGE_WEIGHT = 0.01  # of the contrast with the average type, beside that with the runner-up

# The likelihood and the priors of one sample. Tuned.
T_DF = 12.0  # Student's t
EXCESS_WEIGHT = 1.8  # a gene under its expectation is more often silenced or dropped than a lack of cells
SHARED_VARIANCE = 0.035
TYPE_CONCENTRATION = 4.0  # Dirichlet, in all: half for the cancer, and the rest shared by the other types
STATE_CONCENTRATION = 0.5  # Dirichlet, for each state within its type
PATIENT_DESIGN_EFFECT = 90.0  # times the correlation of a patient's types, by which the likelihood overstates
PURITY_DESIGN_EFFECT = 40.0  # the weight of a known purity against the likelihood
SLOPE_SD = 0.05  # of a sample's own slope on each covariate of the platform
SILENT_GENES, LEAST_SILENT = 0.1, 500  # the share of the genes that show a sample's background, and their least number
PRIOR_SCALE = 0.7  # of the variances, for a sample that is fitted alone
READS_TEST = 2.0  # the chi-square past which a type's unexplained reads change its amount

# Newton's method.
START_STEPS, BARRIER_STEPS, FULL_STEPS, MOST_STEPS, READS_STEPS = 10, 2, 8, 30, 3
OVERRELAXATION = 1.5  # the power of a multiplicative update, which speeds it up
TOLERANCE = 4e-3  # on any type's share
LEAST_AMOUNT = 1e-5  # of a type that is present; far under it, rounding swamps the curvature
TRACE = 1e-8  # the amount of a type that is absent

# What a cohort teaches. Tuned.
LEARNING_SAMPLES = 64
ROUNDS, FIRST_STEPS = 6, 3
FIRST_PLATFORM_VARIANCE, LEAST_PLATFORM_VARIANCE = 0.3, 1e-3
MEAN_VARIANCE = 0.7  # of a type's mean in the reference, over that of a mean of independent patients
MALIGNANT_SHIFT = 0.6  # the prior variance of the cohort's mean cancer, over that between patients
SHIFT_SAMPLES = 16.0  # the cohort that gets half of it: a few samples' own deviations are no shift
CONTRAST_SAMPLES = 32.0  # the cohort in which differences between samples get half their weight
STEP_PRECISION, LARGEST_STEP = 10.0, 0.5  # damp the step that rescales a type in all samples
SPREAD_EXPONENT, SPREAD_PRIOR_DF = 0.5, 8.0  # lower the weight of genes with large residuals

# Whether a sample holds cancer.
PRESENCE_WEIGHTS = (5.99, 2.65, -3.34, 1.98)  # fitted: see presence.py
QUIET_CANCERS, QUIET_LEUKAEMIAS = 0.05, 0.5  # the shares without copy-number changes that expression shows
USUAL_CANCER_RATE, RATE_PRIOR_SAMPLES, RATE_STEPS = 0.6, 6.0, 20  # the prior of a cohort's rate, and its EM
VISIBLE_SHARE = 6.0  # times the genome's noise: the share at which half of the other cancers show
ANEUPLOID = 0.35  # the score over its noise that is even evidence
ANEUPLOIDY_SLOPE = 3.0  # the log odds for each e-fold more
EVEN_NORMAL_SCORE, NORMAL_SCORE_SLOPE = 0.45, 12.0  # the same for the RNA purity model's score of normal tissue
EVEN_NORMAL_DISTANCE, NORMAL_DISTANCE_SLOPE = 1.4, 10.0  # from the cohort's normals, over that of a typical one
VESSEL_CPM = 3.0  # of the median vessel marker, in solid tissue
LEAST_PROBABILITY, FULL_PROBABILITY = 0.05, 1 / 3  # to keep any and all of a cancer: to miss one is the worse error
MOSTLY_TUMOURS = (0.0, 1.0)  # the cohort's log odds over the usual
CERTAIN = 0.95  # no prior of the cohort's changes the call
SURE_PURITY = 0.1  # a known purity above this settles that there is cancer
LEAST_TUMOURS = 5  # to learn from them alone
MOST_SCANNED = 400  # samples that are searched for tumours to learn from
TOLERATED_NORMALS = 0.1  # the share of the learning samples that may turn out not to be tumours

# The pan-cancer reference.
ORIGIN_SHARE = 0.05  # in the median tumour, of a normal type that is taken for the cancer's cell of origin
MARKER_FOLD = 10.0  # over a learned type's first profile, for a gene to be left to the type that it marks
CLAIMED_FOLD = 5.0  # unless the samples have this many times what the marked type can give
LEARNED_STATES, SAMPLES_A_STATE, LEARNED_READS = 8, 5, 1e6
NORMAL_LOOKING = 0.15  # the probability by genome and tissue under which a sample is learned from as normal
LEAST_NORMALS = 3  # to learn from, and in any learned state
TUMOURS_A_NORMAL = 3  # among the samples that are learned from, where the cohort has enough of both
EVEN_SCALE_RATIO, SCALE_RATIO_SLOPE = 1.4, 10.0  # of the fits without and with cancer; as for aneuploidy
SURE_LOG_ODDS = 5.0  # past this, no fit without cancer is tried

# The cancer's share in real tissue, where markers and the RNA purity model are both off by about TISSUE_SD.
UNLIKE_SCALES = (0.52, 0.72)  # of the residuals: blends of a reference's own profiles are under, real tumours over
BULK_SLOPES = (0.1, 0.2)  # summed single cells are under, and bulk libraries over
LEAST_STROMA = 0.05  # by the markers; with less, cancer cells are as good as pure
RNA_PURITY_WEIGHT = 0.7  # against the markers
LEARNED_RNA_PURITY_WEIGHT = 0.85  # with the pan-cancer reference, whose learned cancer has no markers of its own
PURITY_GENES, LEAST_PURITY_GENES = 4000, 150  # of that model; more add little
NOISY_PURITY_GENES = 400  # with as few, its variance is doubled
USUAL_RNA_RATIO = 2.0  # of a cancer cell to the average other cell
TISSUE_SD = 0.12  # at a share of a half

# Intervals: see uncertainty.py. Fitted, and rounded.
POSTERIOR_SD, PATIENT_SD, PLATFORM_SD = 1.5, 0.6, 0.8
LEAST_SD = 1e-3  # about what leaked RNA gives an absent type

# Samples that cannot be fitted.
LEAST_READS = 1e4
NOMINAL_READS = 2e7  # of a sample whose unit hides its depth
EXPLAINED_FOLD = 4.0  # platforms alone rarely put a gene further above its expectation
MOST_MISFIT = 2 / 3
MOST_FAILURES = 0.9  # of a cohort, past which the fit is refused
LEAST_CORRELATION = 0.15  # of ranks, with the nearest type; real samples have 0.25 to 0.9
LEAST_RANGE = 0.8  # the log ratio of a sample's 99th to its 80th percentile: over 1.3, or about 0.5 once logged
GENOMIC_DNA_CPM = 2.0  # the lower quartile of olfactory receptors, which is 0 in clean libraries

# The split of each gene. Kernels compile these in: clear `__pycache__` after changing one.
PILOT_GENES = 1500  # these set the scale of the variances, and the samples' scores on the cohort's factors
MOST_FACTORS, SAMPLES_A_FACTOR, GENES_A_FACTOR = 12, 3, 20
PILOT_ROUNDS, FACTOR_ROUNDS, GENE_STEPS, SPLIT_STEPS = 6, 3, 2, 3
SHIFT_VARIANCE = 0.15  # of a type's cohort mean, over that of a mean of the reference's patients
LEAST_SHIFT_VARIANCE = 0.01
WEAK_LEVEL = 2e-6  # near this, a gene varies far more
AMBIENT_LEVEL, AMBIENT_VARIANCE = 0.15, 0.2  # of the type that makes a gene; what that leaves of the cancer's variance
SCALE_PRIOR_DF, LEAST_PRIOR_SCALE, LEAST_RESIDUAL_DF = 20.0, 1e-3, 0.02  # for the scales of the variances' priors
DEVIATION_RIDGE = 0.3  # keeps the cancer's deviation small where it makes little of a gene
SPLIT_T_DF = 4.0
LARGEST_FACTOR, LARGEST_GENE_STEP = 6.0, 3.0
SPLIT_NOISE = 0.02  # the prior of the variance that all types share
