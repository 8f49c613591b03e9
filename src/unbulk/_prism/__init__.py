"""PRISM: take bulk samples apart with a single-cell reference."""
