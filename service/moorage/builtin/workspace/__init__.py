"""Everything that touches the disk: confinement, secrets, listings, text and search."""
