"""Purity callers and their consensus, on arrays."""
