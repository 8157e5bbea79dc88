"""Inference on factor graphs whose shape is known only at run time."""
