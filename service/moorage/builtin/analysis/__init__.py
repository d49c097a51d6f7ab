"""Structure, complexity and dependencies of source code."""
