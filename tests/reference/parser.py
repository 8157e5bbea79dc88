"""A recursive-descent parser. Expressions and statements are tuples whose first item is their kind."""

import math
from collections import namedtuple
from dataclasses import dataclass, field

from .tokens import Tokens

Data = namedtuple("Data", "element axes")
Output = namedtuple("Output", "axes domain")
Weight = namedtuple("Weight", "axes options")
Loss = namedtuple("Loss", "indices expression options")
Definition = namedtuple("Definition", "parameters expression")
Rule = namedtuple("Rule", "parameters body")

LITERALS = {"true": True, "false": False, "inf": math.inf}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass
class Program:
    consts: dict = field(default_factory=dict)
    const_arrays: dict = field(default_factory=dict)
    domains: dict = field(default_factory=dict)
    members: dict = field(default_factory=dict)  # Listed domains; an open one maps to None.
    inputs: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    weights: dict = field(default_factory=dict)
    losses: dict = field(default_factory=dict)
    definitions: dict = field(default_factory=dict)
    rules: dict = field(default_factory=dict)
    set_outputs: set = field(default_factory=set)


class ExpressionParser(Tokens):
    def expression(self):
        value = self.disjunction()
        if not self.accept("if"):
            return value
        condition = self.disjunction()
        self.expect("else")
        return "choose", condition, value, self.expression()

    def expression_or_range(self):
        low = self.expression()
        return ("range", low, self.expression()) if self.accept("..") else low

    def disjunction(self):
        left = self.conjunction()
        while self.accept("or"):
            left = "or", left, self.conjunction()
        return left

    def conjunction(self):
        left = self.negation()
        while self.accept("and"):
            left = "and", left, self.negation()
        return left

    def negation(self):
        return ("not", self.negation()) if self.accept("not") else self.comparison()

    def comparison(self):
        """As in Python, `a < b < c` is `a < b and b < c`."""
        left, chain = self.additive(), None
        while self.peek() in COMPARISONS:
            operator, right = self.take(), self.additive()
            link = "binary", operator, left, right
            chain = link if chain is None else ("and", chain, link)
            left = right
        return chain or left

    def additive(self):
        return self.left_to_right(("+", "-"), self.multiplicative)

    def multiplicative(self):
        return self.left_to_right(("*", "/", "//", "%", "@"), self.signed)

    def left_to_right(self, operators, operand):
        left = operand()
        while self.peek() in operators:
            left = "binary", self.take(), left, operand()
        return left

    def signed(self):
        if self.accept("-"):
            return "binary", "*", ("literal", -1), self.signed()
        base = self.postfix()
        return ("binary", "**", base, self.signed()) if self.accept("**") else base

    def postfix(self):
        value = self.atom()
        while True:
            if self.peek() == "[":
                value = "index", value, self.axes()
            elif self.accept("."):
                value = "field", value, self.name()
            elif self.peek() == "(" and value[0] == "name" and not self.at_options():
                value = "apply", value[1], self.enclosed("(", self.expression, ")")
            else:
                return value

    def atom(self):
        if self.kind == "number":
            text = self.take()
            return "literal", int(text) if text.isdigit() else float(text)
        if self.kind == "string":
            return "string", self.take()[1:-1]
        if self.peek() == "[":
            return "vector", self.enclosed("[", self.expression, "]")
        if self.peek() == "(" and self.peek(2) == ":":
            return "records", self.enclosed("(", self.typed_name, ")")
        if self.peek() == "(":
            items = self.enclosed("(", self.expression, ")")
            return items[0] if len(items) == 1 else ("record", items)
        name = self.name()
        return ("literal", LITERALS[name]) if name in LITERALS else ("name", name)

    def axes(self):
        return self.enclosed("[", self.expression_or_range, "]") if self.peek() == "[" else []

    def typed_name(self, separator=":"):
        name = self.name()
        self.expect(separator)
        return name, self.expression_or_range()

    def at_options(self):
        return self.peek() == "(" and self.peek(2) == "="

    def options(self):
        return dict(self.enclosed("(", lambda: self.typed_name("="), ")")) if self.at_options() else {}


class Parser(ExpressionParser):
    def __init__(self, source):
        super().__init__(source)
        self.program = Program()

    def parse(self):
        self.skip_separators()
        while self.kind != "end":
            self.declaration()
            self.skip_separators()
        return self.program

    def declaration(self):
        program, keyword, name = self.program, self.name(), self.name()
        match keyword:
            case "const" if self.accept("="):
                program.consts[name] = self.expression()
            case "const":
                program.const_arrays[name] = self.data()
            case "domain" if not self.accept("="):
                program.members[name] = None
            case "domain" if self.peek() == "{":
                program.members[name] = self.enclosed("{", self.name, "}")
            case "domain":
                program.domains[name] = self.expression_or_range()
            case "input":
                program.inputs[name] = self.data()
                self.options()
            case "output":
                axes = self.axes()
                self.expect(":")
                program.outputs[name] = Output(axes, self.expression_or_range())
            case "weight":
                program.weights[name] = Weight(self.axes(), self.options())
            case "loss":
                indices = self.enclosed("[", self.name, "]") if self.peek() == "[" else []
                self.expect("=")
                program.losses[name] = Loss(indices, self.expression(), self.options())
            case "def":
                parameters = self.enclosed("(", self.name, ")")
                self.expect("=")
                program.definitions[name] = Definition(parameters, self.expression())
            case "and" | "or":
                parameters = self.enclosed("(", self.typed_name, ")") if self.peek() == "(" else []
                program.rules[name] = Rule(parameters, (keyword, self.block()))
            case _:
                self.fail(f"a declaration in place of {keyword!r}")

    def data(self):
        self.expect(":")
        return Data(self.name(), self.axes())

    def block(self):
        self.skip_separators()
        self.expect("{")
        statements = []
        self.skip_separators()
        while not self.accept("}"):
            statements.append(self.statement())
            if self.peek() not in (";", "}") and self.peek(-1) != "}":
                self.fail("the end of the statement")
            self.skip_separators()
        return statements

    def statement(self):
        word = self.name()
        match word:
            case "var":
                variables = self.separated(lambda: (self.name(), self.axes()))
                self.expect(":")
                return "var", variables, self.expression_or_range()
            case "score" | "cost" | "require":
                return word, self.expression()
            case "set":
                name, indices = self.name(), self.axes()
                self.expect("=")
                self.program.set_outputs.add(name)
                return "set", name, indices, self.expression()
            case "let":
                return "let", *self.typed_name("=")
            case "for":
                loops = self.separated(lambda: self.typed_name("in"))
                body = "and", self.block()
                for counter, domain in reversed(loops):
                    body = "for", counter, domain, body
                return body
            case "if":
                return "if", self.expression(), ("and", self.block()), self.otherwise()
            case "and" | "or":
                if self.kind == "name":
                    self.take()
                return word, self.block()
        return "call", word, self.enclosed("(", self.expression, ")")

    def otherwise(self):
        start = self.at
        self.skip_separators()
        if self.accept("else"):
            return self.statement() if self.peek() == "if" else ("and", self.block())
        self.at = start
        return "and", []
