"""Text to syntax trees, and the report that collects a grammar's mistakes."""
