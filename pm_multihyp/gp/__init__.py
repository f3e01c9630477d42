"""Gaussian-process regression on several inputs, with automatic relevance determination."""
