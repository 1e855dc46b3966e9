"""Readers, benchmark datasets, features and partitioning."""
