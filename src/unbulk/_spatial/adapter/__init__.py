"""Read spots from the user's object, and lay the spatial results out."""

from unbulk._spatial.adapter.tissue import Tissue, has_positions, read_tissue

__all__ = ["Tissue", "has_positions", "read_tissue"]
