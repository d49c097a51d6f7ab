"""Python server objects, run inside the worker."""
