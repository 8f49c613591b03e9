"""What methods share: designs, tests, the bootstrap, ranks and small solvers."""
