"""Turns examples, annotations and weights into the arrays that kernels read, and back."""
