"""Tests of features against survival."""
