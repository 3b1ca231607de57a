"""Turns the PTX text that NVRTC makes into instructions for interpreter.cpp.

An operand becomes a number: that of a register, or the complement of that of a constant.
"""

import ctypes
import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

OPERATIONS = """mov pack unpack ld st add sub mul mad fma div rem abs neg min max and or xor not shl
    shr shf bfe bfi prmt popc clz setp set selp cvt bra bar shfl vote wsync atom sqrt rsqrt rcp ex2
    lg2 sin cos tanh copysign testp addc subc madc ret call exit trap copyl nop bfind brev""".split()

# The first registers of each thread.
SPECIAL = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
SPECIAL.append("%laneid")
LOCAL, SHARED, PARAMETERS, CARRY, SINK, FIRST_FREE = range(13, 19)

DYNAMIC_SHARED = 2**19  # where that memory starts
LARGEST_LOCAL = 4096  # bytes, for each thread

COMPARISONS = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan".split()
UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
ROUNDINGS = "rn rz rm rp rni rzi rmi rpi".split()
MODES = {
    "atom": "add max min cas exch or and xor inc".split(),
    "shfl": "up down bfly idx".split(),
    "vote": "ballot any all".split(),
    "testp": "finite infinite number notanumber".split(),
}

IGNORED = re.compile(
    r"//[^\n]*|/\*.*?\*/"
    r"|^\s*\.(?:version|target|address_size|loc |file|maxntid|minnctapersm|reqntid|noreturn)[^\n]*",
    re.S | re.M,
)
TOP_LEVEL = re.compile(
    r"\s*(?:\.(?:visible|weak|extern)\s+)*"
    r"(?:\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?\s*(?P<end>[;{])|(?P<variable>[^;]*);)"
)
DECLARATION = re.compile(
    r"\.(param|local|shared|global|const)\s+(?:\.align (\d+)\s+)?\.\w(\d+)\s+"
    r"(?:\.ptr\s+(?:\.\w+\s+)*?\.align \d+\s+)?([\w$%]+)(?:\[(\d*)\])?(?:\s*=\s*(.*))?",
    re.S,
)
TOKEN = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)|(?P<statement>[^;]*);)")
STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
OPERAND = re.compile(r"\s*(\{[^}]*\}|\([^)]*\)|[^,]+)\s*,?")
ADDRESS = re.compile(r"\[\s*([^+\]\s]+)\s*(?:\+\s*(-?\w+))?\s*\]")


class Variable(NamedTuple):
    base: int  # the operand that holds an address
    offset: int
    size: int


@dataclass
class Instruction:
    """The fields of `Ins` in interpreter.cpp."""

    operation: str
    operands: list[int] = field(default_factory=list)
    first_type: int = 0
    last_type: int = 0
    mode: int = 0
    rounding: int = 0
    flushes: bool = False
    saturates: bool = False  # or it sets the carry, or its last operand is negated
    predicate: int = -1
    is_predicate_negated: bool = False
    number: int = 0  # of elements or bytes, or the instruction to go to
    is_shared: bool = False
    offset: int = 0
    second_result: int = SINK

    def packed(self):
        operands = self.operands + [~0] * (7 - len(self.operands))
        return struct.pack(
            "12iq8i",
            OPERATIONS.index(self.operation),
            *(self.first_type, self.last_type, self.mode, self.rounding, self.flushes),
            *(self.saturates, self.predicate, self.is_predicate_negated, self.number),
            *(self.is_shared, 0, self.offset, *operands, self.second_result),
        )


class Routine(NamedTuple):
    start: int
    parameters: list[Variable]
    results: list[Variable]


def type_code(word):
    """Kind * 256 + bits, or 0 if the word names no type."""
    if word == "pred":
        return 3 * 256 + 1
    found = re.fullmatch(r"([busf])(8|16|32|64)", word)
    return {"b": 0, "u": 0, "s": 1, "f": 2}[found[1]] * 256 + int(found[2]) if found else 0


def first_of(choices, modifiers):
    """The number of the first choice that is among the modifiers, or 0."""
    return next((number for number, word in enumerate(choices) if word in modifiers), 0)


def listed(text):
    """The items of a list with commas, which may stand in brackets."""
    return [item.strip() for item in (text or "").strip("{}() \n").split(",") if item.strip()]


def closing_brace(text, start):
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()


class Module:
    """The kernels, device functions and variables of one PTX text."""

    def __init__(self, machine, text):
        self.machine = machine
        self.constants = {0: 0}  # the number of each value
        self.code, self.calls = [], []
        self.scopes = [{}]
        self.used = {"local": 0, "shared": 0}  # bytes
        self.registers = FIRST_FREE
        self.kernels, self.functions = {}, {}

        position = 0
        while found := TOP_LEVEL.match(text, position):
            position = found.end()
            if not found["kind"]:
                self.declare(found["variable"])
            elif found["end"] == "{":
                end = closing_brace(text, position)
                self.define(found, text[position:end])
                position = end + 1
        for call in self.calls:
            self.link(*call)
        assert self.used["local"] <= LARGEST_LOCAL

    # Names

    def constant(self, value):
        return ~self.constants.setdefault(value % 2**64, len(self.constants))

    def new_register(self, name, scope):
        scope[name] = self.registers
        self.registers += 1
        return scope[name]

    def find(self, name):
        return next((scope[name] for scope in reversed(self.scopes) if name in scope), None)

    def declare(self, text, parameter_bytes=None):
        """Give a variable its place. A kernel's parameters have room of their own."""
        space, alignment, bits, name, count, initial = DECLARATION.search(text).groups()
        itemsize = int(bits) // 8
        size, alignment = itemsize * int(count or 1), int(alignment or itemsize)
        if space in ("global", "const"):
            variable = Variable(self.constant(self.allocate(size, itemsize, initial)), 0, size)
        elif space == "shared" and count == "":  # its size is given at the launch
            variable = Variable(SHARED, DYNAMIC_SHARED, 0)
        else:
            kind, base = ("shared", SHARED) if space == "shared" else ("local", LOCAL)
            used, base = (parameter_bytes, PARAMETERS) if parameter_bytes else (self.used, base)
            variable = Variable(base, -(-used[kind] // alignment) * alignment, size)
            used[kind] = variable.offset + size
        self.scopes[-1][name] = variable
        return variable

    def allocate(self, size, itemsize, initial):
        numbers = [int(x, 0) if re.fullmatch(r"-?\d+", x) else 0 for x in listed(initial)]
        data = b"".join((x % 256**itemsize).to_bytes(itemsize, "little") for x in numbers)
        address = self.machine.allocate(ctypes.c_size_t(size))
        ctypes.memmove(address, data.ljust(size, b"\0"), size)
        return address

    def operand(self, text):
        """A register or a constant as its number, or a `Variable`."""
        text = text.strip()
        if text == "_":
            return SINK
        if text in SPECIAL:
            return SPECIAL.index(text)
        if text == "WARP_SZ":
            return self.constant(32)
        if re.match(r"0[fdFD]", text):
            return self.constant(int(text[2:], 16))
        if re.match(r"-?\d", text):
            return self.constant(int(text.rstrip("U"), 0))
        if (found := self.find(text)) is not None:
            return found
        if not re.fullmatch(r"%\w+\d", text):
            raise NotImplementedError(f"operand {text}")
        return self.new_register(text, self.scopes[1])

    def operands(self, text):
        return [self.operand(item) for item in listed(text)]

    def address(self, text):
        """An operand, and an offset from it."""
        name, offset = ADDRESS.fullmatch(text).groups()
        base, offset = self.operand(name), int(offset or "0", 0)
        return (base.base, base.offset + offset) if isinstance(base, Variable) else (base, offset)

    # Code

    def define(self, head, body):
        is_kernel = head["kind"] == "entry"
        room = {"local": 0} if is_kernel else None
        self.scopes.append({})
        parameters = [self.declare(text, room) for text in listed(head["parameters"])]
        results = [self.declare(text, room) for text in listed(head["results"])]
        routines = self.kernels if is_kernel else self.functions
        routines[head["name"]] = Routine(len(self.code), parameters, results)

        labels, self.jumps, position = {}, [], 0
        while token := TOKEN.match(body, position):
            position = token.end()
            if token["brace"] == "{":
                self.scopes.append({})
            elif token["brace"]:
                self.scopes.pop()
            elif token["label"]:
                labels[token["label"]] = len(self.code)
            else:
                self.statement(token["statement"].strip())
        self.code.append(Instruction("ret"))
        for jump, label in self.jumps:
            jump.number = labels[label]
        self.scopes.pop()

    def statement(self, text):
        if text.startswith(".reg"):
            for name in listed(re.sub(r"\.reg\s*\.\w+", "", text)):
                if "<" not in name:  # a numbered one is made when it is first used
                    self.new_register(name, self.scopes[-1])
        elif text.startswith(".") and not text.startswith(".pragma"):
            self.declare(text)
        elif text and not text.startswith((".pragma", "membar", "fence")):
            self.instruction(text)

    def instruction(self, text):
        """[@predicate] operation.modifiers operands"""
        negation, predicate, words, rest = STATEMENT.match(text).groups()
        operation, *modifiers = words.split(".")
        arguments = [argument.strip() for argument in OPERAND.findall(rest)]
        if any("x2" in word for word in modifiers) or {"red", "arrive"} & set(modifiers):
            raise NotImplementedError(text)

        new = Instruction(operation, is_predicate_negated=bool(negation))
        new.predicate = self.operand(predicate) if predicate else -1
        if types := [code for code in map(type_code, modifiers) if code]:
            new.first_type, new.last_type = types[0], types[-1]
        new.flushes, new.is_shared = "ftz" in modifiers, "shared" in modifiers
        new.saturates = "sat" in modifiers or "cc" in modifiers
        new.rounding = first_of(ROUNDINGS, modifiers)
        if arguments and "|" in arguments[0]:
            arguments[0], second = arguments[0].split("|")
            new.second_result = self.operand(second)

        if operation == "call":
            self.call(new, arguments)
            return
        if operation in ("ld", "ldu", "st", "atom", "red"):
            self.access(new, modifiers, arguments)
        elif operation in ("mov", "cvta"):
            self.move(new, *map(self.operands, arguments))
        elif operation == "bra":
            self.jumps.append((new, arguments[0]))
        elif operation in ("bar", "barrier"):
            new.operation = "wsync" if "warp" in modifiers else "bar"
            new.operands = self.operands(arguments[0])
        elif operation in OPERATIONS:
            new.saturates |= any(argument.startswith("!") for argument in arguments)
            new.operands = [self.operand(argument.lstrip("!")) for argument in arguments]
            choose_mode(new, modifiers)
        else:
            raise NotImplementedError(text)
        self.code.append(new)

    def access(self, new, modifiers, arguments):
        if new.operation in ("atom", "red"):  # the second has no result
            result, place, *values = arguments if new.operation == "atom" else ["_", *arguments]
            base, new.offset = self.address(place)
            new.operation, new.mode = "atom", first_of(MODES["atom"], modifiers)
            new.operands = [self.operand(result), base, *map(self.operand, values)]
            return
        place, registers = arguments[:2] if new.operation == "st" else arguments[1::-1]
        base, new.offset = self.address(place)
        new.operation, new.operands = new.operation[:2], [base, *self.operands(registers)]
        new.number = len(new.operands) - 1

    def move(self, new, targets, sources):
        if len(targets) > 1:
            new.operation, new.operands, new.number = "unpack", sources + targets, len(targets)
        elif len(sources) > 1:
            new.operation, new.operands, new.number = "pack", targets + sources, len(sources)
        elif isinstance(variable := sources[0], Variable):  # its address is wanted
            new.operation = "add"
            new.operands = [*targets, variable.base, self.constant(variable.offset)]
        else:
            new.operation, new.operands = "mov", targets + sources

    def call(self, new, arguments):
        """A call copies its arguments and results between places in local memory."""
        name = next(argument for argument in arguments if not argument.startswith("("))
        place = arguments.index(name)

        def copies(lists):
            guard = {"predicate": new.predicate, "is_predicate_negated": new.is_predicate_negated}
            variables = [self.find(item) for text in lists for item in listed(text)]
            return [(Instruction("copyl", **guard), variable) for variable in variables]

        passed, returned = copies(arguments[place + 1 :]), copies(arguments[:place])
        self.code += [*(copy for copy, _ in passed), new, *(copy for copy, _ in returned)]
        self.calls.append((name, passed, new, returned))

    def link(self, name, passed, call, returned):
        if name not in self.functions:
            call.operation = "trap"
            return
        call.number, parameters, results = self.functions[name]
        for (copy, ours), theirs in zip(passed, parameters):
            copy.operands, copy.number = [~0, theirs.offset, ours.offset], theirs.size
        for (copy, ours), theirs in zip(returned, results):
            copy.operands, copy.number = [~0, ours.offset, theirs.offset], theirs.size


def choose_mode(instruction, modifiers):
    operation, is_float = instruction.operation, instruction.first_type // 256 == 2
    if operation in ("setp", "set"):
        instruction.mode = COMPARISONS.index(UNSIGNED_COMPARISONS.get(modifiers[0], modifiers[0]))
        instruction.number = first_of([None, "and", "or", "xor"], modifiers)
    elif operation in ("mul", "mad", "madc") and not is_float:
        instruction.mode = first_of(["lo", "hi", "wide"], modifiers)
    elif operation in ("rcp", "rsqrt") and {"approx", "ftz", "f64"} <= set(modifiers):
        instruction.mode = 9  # only the upper half of the bits counts
    elif operation == "shf":
        instruction.mode = ("l" in modifiers) + 2 * ("clamp" in modifiers)
    elif operation == "bfind":
        instruction.mode = int("shiftamt" in modifiers)
    elif operation in MODES:
        instruction.mode = first_of(MODES[operation], modifiers)


def load(machine, image):
    """Encode a module, and return the interpreter's handle for each of its kernels by name."""
    text = IGNORED.sub("", image.decode().rstrip("\0"))
    module = Module(machine, text)
    code = b"".join(instruction.packed() for instruction in module.code)
    constants = struct.pack(f"{len(module.constants)}Q", *module.constants)
    threads_wait = any(x.operation in ("bar", "shfl", "vote", "wsync") for x in module.code)
    has_fence = re.search(r"\b(membar|fence)\.", text) is not None
    handles = {}
    for name, kernel in module.kernels.items():
        places = [number for x in kernel.parameters for number in (x.offset, x.size)]
        is_checked_for_races = not name.startswith("cupy")
        handles[name] = machine.new_fn(
            name.encode(),
            *(code, len(module.code), constants, len(module.constants)),
            *(struct.pack(f"{len(places)}i", *places), len(places)),
            *(module.registers, kernel.start, threads_wait, is_checked_for_races, has_fence),
            module.used["shared"],
        )
    return handles
