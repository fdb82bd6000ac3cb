"""A network across hosts: its folders, its roster, and what a lasting node does."""
