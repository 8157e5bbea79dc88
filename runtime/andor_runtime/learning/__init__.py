"""Criteria, regularisers and solvers. They know a flat vector of weights, and nothing of grammars."""
