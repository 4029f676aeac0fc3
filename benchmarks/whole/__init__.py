"""Whole models, from raw rows: preprocessing, calibration and blends."""
