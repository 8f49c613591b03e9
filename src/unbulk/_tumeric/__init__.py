"""TUMERIC: cancer and stroma expression from a regression on purity."""
