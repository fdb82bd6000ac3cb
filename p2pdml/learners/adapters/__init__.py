"""Adapters that show the models users bring as flat vectors, one module a framework."""
