"""Downloads the public data sets, and converts them to the files that the benchmarks read."""
