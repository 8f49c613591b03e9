"""Tests of which cell type changed, made on the observed bulk."""
