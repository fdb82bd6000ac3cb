"""Where examples come from: generators and files."""
