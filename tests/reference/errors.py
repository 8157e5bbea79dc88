"""The ways in which an enumeration, or one branch of it, stops."""


class Fault(Exception):
    """What the language calls an error, met in a derivation that nothing else rules out."""


class RuledOut(Exception):
    """The derivation being built does not exist."""


class Unknown(Exception):
    """A `cost` reads a cell to which the annotation gives no single value."""


class TooMany(Exception):
    """The enumeration needs more steps than its caller allowed."""


class Unbound(NameError):
    """A name that nothing in scope gives a value."""
