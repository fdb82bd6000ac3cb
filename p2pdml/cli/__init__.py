"""Commands, progress and messages for people."""
