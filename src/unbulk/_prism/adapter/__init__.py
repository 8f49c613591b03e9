"""From the user's objects to a `Problem`, and from a `Fit` back."""
