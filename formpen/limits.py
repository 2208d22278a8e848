"""The sizes past which formpen refuses at once, rather than hang or run out of memory."""

FORMULA_CHARACTERS = 1_000_000
NESTING = 40
RANGE_LENGTH = 100_000
ALL_RANGES_LENGTH = 500_000
TERMS = 200_000
VARIABLES_PER_TERM = 10
COLUMNS = 2_000_000
# Contrasts with no sparse form, and unpenalized columns, cost the cube of their number to solve.
DENSE_LEVELS = 2_000
UNPENALIZED_COLUMNS = 6_000
# So do those of a REML fit, at each of its steps, but for the levels of its largest factor.
REML_COLUMNS = 6_000
# Under a link, the exponential of a larger one could not be squared.
OFFSET = 300
GRID = 10_000
REPEATS = 100
CLASSES = 100
DEGREE = 20
BASIS_COLUMNS = 200
FOLDS = 20_000
# On Dask, clusters whose labels are gathered in one process.
LISTED_CLUSTERS = 1_000_000
ALTERNATIVES = 1_000
SPLITS = 100_000
# Numbers held at once for the design's columns, or for the curvature of all folds: 8 GB each.
CELLS = 1_000_000_000
# On Dask, the curvature that a partition sends for all folds: 400 MB, and a worker holds several.
SENT_CELLS = 50_000_000
