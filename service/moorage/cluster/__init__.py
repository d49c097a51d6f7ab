"""How workers serve as one: who is alive, who owns what, and what must outlive a worker."""
