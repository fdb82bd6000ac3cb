"""Run options: one definition for the command line, TOML files and Python."""
