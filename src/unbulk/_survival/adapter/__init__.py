"""Read the outcomes and the features from the user's object, and lay the results out."""
