"""Learning algorithms, and adapters for the models that users bring."""
