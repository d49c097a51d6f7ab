"""What workers share, and how they reach each other: one contract, with two backends."""
