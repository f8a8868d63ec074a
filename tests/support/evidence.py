"""Evidence written by hand, as a dishonest volunteer would."""

import json
from compression import zstd


class Evidence:
    def __init__(self):
        self.lines, self.names, self.exprs = [], {"": 0}, 0

    def line(self, **fields):
        self.lines.append(json.dumps(fields, separators=(",", ":")))
        return self

    def name(self, text):
        if text not in self.names:
            prefix, _, last = text.rpartition(".")
            node = {"pre": self.name(prefix), "str": last}
            self.names[text] = len(self.names)
            self.line(str=node, **{"in": self.names[text]})
        return self.names[text]

    def expr(self, **node):
        self.line(**node, ie=self.exprs)
        self.exprs += 1
        return self.exprs - 1

    def const(self, name, *levels):
        return self.expr(const={"name": self.name(name), "us": list(levels)})

    def app(self, function, *arguments):
        for argument in arguments:
            function = self.expr(app={"fn": function, "arg": argument})
        return function

    def declare(self, kind, name, **more):
        """Declares a proof of False, and returns the constant."""
        head = {"name": self.name(name), "levelParams": [], "type": self.const("False")}
        self.line(**{kind: head | more})
        return self.const(name)

    def proves(self, proof):
        return self.line(proves=proof).packed()

    def packed(self):
        return zstd.compress("".join(f"{line}\n" for line in self.lines).encode())
