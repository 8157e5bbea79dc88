"""The graph IR, and the algebra that every later stage does on it."""
