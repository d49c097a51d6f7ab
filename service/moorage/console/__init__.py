"""/console: a live page about this node, for operators."""

from moorage.console.page import pages

__all__ = ["pages"]
