"""Score and test gene sets on the user's object, and lay the results out."""
