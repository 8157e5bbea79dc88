"""The library of `.andor` files."""
