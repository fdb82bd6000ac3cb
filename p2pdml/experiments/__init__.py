"""Sweeps over run options, and their tables, plots and reports."""
