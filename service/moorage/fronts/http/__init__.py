"""The three HTTP fronts, as one plain ASGI application."""
