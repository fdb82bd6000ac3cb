"""Models as things to measure, add up and encode."""
