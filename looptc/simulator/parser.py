"""Cuts PTX text into functions and statements."""

from __future__ import annotations

import itertools
import re

from looptc.simulator.scopes import NAME, NameScope
from looptc.simulator.syntax import Instruction, InvalidPtx, PtxFunction, PtxLine, PtxModule, PtxVariable

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_STATEMENT = re.compile(
    rf"""\s*(?P<all>
        (?P<header>\.version\s+\d+\.\d+ | \.target\s+\w+(?:\s*,\s*\w+)* | \.address_size\s+\d+)
      | (?P<note>\.(?:file|loc)\s[^\n]* | \.section\s[^{{]*\{{[^}}]*\}} | \.pragma\s[^;]*;)
      | (?P<brace>[{{}}])
      | (?P<label>{NAME})\s*:(?!:)(?:\s*\.branchtargets\s(?P<table>[^;]*);)?
      | (?:\.(?:visible|extern|weak)\s+)* \.(?P<kind>entry|func)\s*(?:\((?P<results>[^()]*)\))?\s*
        (?P<name>{NAME})\s*(?:\((?P<parameters>[^()]*)\))?
        (?P<bounds>(?:\.pragma[^;]*;|[^{{;])*)(?P<end>[{{;])
      | (?P<plain>[^;]+);
      | \S[^\n]*
    )""",
    re.VERBOSE,
)
_INSTRUCTION = re.compile(r"(?:@(!?\s*[\w$%]+)\s+)?([a-z]\w*)((?:\.[\w:]+)*)(.*)", re.DOTALL)
_BOUND = re.compile(
    r"\.(maxntid|reqntid|minnctapersm|maxnctapersm|maxnreg)\s+(\d+(?:\s*,\s*\d+){0,2})|\.noreturn|\.pragma[^;]*;"
)


def parse(ptx: str) -> PtxModule:
    text = _COMMENT_OR_STRING.sub(lambda match: " " + "\n" * match[0].count("\n"), ptx).rstrip()
    parser, line, position = _Parser(), PtxLine(1, ""), 0
    try:
        for statement in _STATEMENT.finditer(text):
            line = PtxLine(line.number + text.count("\n", position, statement.start("all")), statement["all"])
            position = statement.start("all")
            parser.read(statement, line)
        if parser.function:
            raise InvalidPtx(f"the text ends inside `{parser.function.name}`")
    except InvalidPtx as error:
        raise line.refusal(error) from None
    return parser.source


class _Parser:
    def __init__(self) -> None:
        self.source = PtxModule({}, [])
        self.function: PtxFunction | None = None
        self._numbers = itertools.count()
        self._scope = self._module = NameScope(next(self._numbers), None)
        self._header: list[str] = []

    def read(self, statement: re.Match[str], line: PtxLine) -> None:
        if statement["header"]:
            self._header += statement["header"].split()
            if target := re.search(r"\bsm_(\d+)", statement["header"]):
                self.source.capability = int(target[1])
        elif self._header[:1] != [".version"] or ".target" not in self._header:
            raise InvalidPtx("PTX starts with .version and .target")
        elif statement["kind"] and not self.function:
            self._start_function(statement)
        elif statement["plain"] and statement["plain"][0] == ".":
            variables = self._scope.declare(statement["plain"])
            self.source.variables += [v for v in variables if v.space in ("global", "const")]
        elif not statement["note"]:
            self._read_in_body(statement, line)

    def _read_in_body(self, statement: re.Match[str], line: PtxLine) -> None:
        function, scope = self.function, self._scope
        if not function:
            raise InvalidPtx("expected a declaration or a function")
        if statement["brace"] == "{":
            self._scope = NameScope(next(self._numbers), scope)
        elif statement["brace"]:
            self._scope = scope.outer or self._module
            self.function = None if self._scope is self._module else function
        elif label := statement["label"]:
            if (scope.number, label) in function.labels:
                raise InvalidPtx(f"the label `{label}` is defined twice")
            table = tuple(re.findall(NAME, statement["table"] or ""))
            function.labels[scope.number, label] = table or len(function.body)
        elif match := _INSTRUCTION.fullmatch(statement["plain"] or ""):
            guard = scope.operand(match[1]) if match[1] else None
            modifiers, operands = tuple(match[3].split(".")[1:]), scope.operands(match[4])
            function.body.append(Instruction(line, guard, match[2], modifiers, operands, scope.numbers))
        else:
            raise InvalidPtx("expected an instruction that ends with `;`")

    def _start_function(self, statement: re.Match[str]) -> None:
        if statement["end"] == ";":
            return
        if "64" not in self._header:
            raise InvalidPtx("only `.address_size 64` is supported")
        if unknown := _BOUND.sub("", statement["bounds"]).strip():
            raise InvalidPtx(f"`{unknown.split()[0]}` is not supported here")
        if statement["name"] in self.source.functions:
            raise InvalidPtx(f"`{statement['name']}` is defined twice")
        self._scope = NameScope(next(self._numbers), self._module)
        results, parameters = (self._parameters(statement[part] or "") for part in ("results", "parameters"))
        bounds = {
            name: tuple(map(int, sizes.split(",")))
            for name, sizes in _BOUND.findall(statement["bounds"])
            if name
        }
        is_entry = statement["kind"] == "entry"
        self.function = PtxFunction(statement["name"], is_entry, results, parameters, bounds, [], {})
        self.source.functions[self.function.name] = self.function

    def _parameters(self, text: str) -> list[PtxVariable]:
        items = [item.strip() for item in text.split(",")] if text.strip() else []
        if not all(item.startswith(".param") for item in items):
            raise InvalidPtx("only parameters in the .param space are supported")
        return [variable for item in items for variable in self._scope.declare(item)]
