"""Times formpen's cross-validation beside its peers: `python -m benchmarks --help`."""
