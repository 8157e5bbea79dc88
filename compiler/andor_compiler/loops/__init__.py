"""The loop IR, and the passes that are built in it from a plan."""
