"""The kinds of hosted server."""
