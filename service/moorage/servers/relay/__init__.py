"""Servers that run elsewhere: a child process or a remote URL. Messages pass through as plain values."""
