"""Fits as netCDF files: the schema, and the way from older formats to it."""
