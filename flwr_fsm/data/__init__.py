"""The catalogue and the sites' records, with their readers and the benchmark datasets."""
