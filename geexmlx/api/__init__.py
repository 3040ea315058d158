"""Requests, options and results as plain values. It needs only the standard library."""
