"""Measuring a bundle, beside its rivals."""
