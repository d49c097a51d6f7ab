"""The ways in. A front only turns its wire into calls, and their events back into its wire."""
