"""Metrics, traces and the audit log. Every call is counted; only a sampled one builds a span."""
