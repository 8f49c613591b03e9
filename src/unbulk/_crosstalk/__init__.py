"""Ligand-receptor crosstalk between the parts of a decomposition."""
