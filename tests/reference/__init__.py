"""A brute-force reading of the `.andor` language that shares no code with the compiler or the runtime."""

from .annotations import UNSET, Partial
from .distribution import entropy, log_partition, probabilities
from .enumerator import Derivation
from .errors import Fault, TooMany
from .grammar import Grammar

__all__ = [
    "UNSET",
    "Derivation",
    "Fault",
    "Grammar",
    "Partial",
    "TooMany",
    "entropy",
    "log_partition",
    "probabilities",
]
