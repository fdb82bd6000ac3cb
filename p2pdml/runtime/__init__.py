"""Puts nodes together and runs them: in processes, in the simulator, or in a user script."""
