"""The stage that computes several arrays of one shape, element by element.

    sigmoid(dot(x, W) + b)      one stage, which stores neither the product nor the sum

Its instructions are *sources*, which read anywhere in memory, and maps, which may use their values.
"""

from collections.abc import Hashable, Sequence, Set

from tinygraph.backends.cuda.expanding import Trial
from tinygraph.backends.cuda.kernels import Text
from tinygraph.backends.cuda.stages import Stage, Team, picked, row_and_column
from tinygraph.backends.cuda.sums import sums_of, wrapping_type, write_total
from tinygraph.ops import scalar
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES, formula_of, is_copy
from tinygraph.plan.fuse import Group, shares_elements, stored_type
from tinygraph.plan.instructions import AddProduct, AddTwoProducts, Assign, Plan, Positions, Take

SECTOR = 8  # so many neighbouring threads should read neighbouring numbers

_MAY_OVERFLOW = (scalar.add, scalar.sub, scalar.mul, scalar.neg, scalar.sqr)


def is_map(array: Array) -> bool:
    if isinstance(array.op, Assign):
        return array.op.mode == "set" or array.dtype in C_TYPES
    return is_copy(array) or formula_of(array) is not None


def is_source(array: Array) -> bool:
    return isinstance(array.op, Take | Positions | Trial) or bool(sums_of(array))


def shape_key(array: Array) -> Hashable:
    """What the instructions of a stage have in common."""
    if isinstance(array.op, Assign) and not array.op.is_apart:
        return array
    return _filled(array).shape


def may_follow(array: Array, earlier: Array, plan: Plan) -> bool:
    """Whether `array` can join the stage of an instruction that it waits for."""
    if is_source(array):
        return False
    overwrites_its_operand = is_source(earlier) and plan.writes.get(array) in earlier.inputs
    return not overwrites_its_operand and shares_elements(array, earlier, plan)


def _filled(array: Array) -> View:
    return (array.op.part(array) if isinstance(array.op, Assign) else array.view).squeezed()


def _read_in_step(array: Array) -> Sequence[View]:
    """The operands of which element i needs only element i."""
    if isinstance(array.op, AddProduct | AddTwoProducts):
        return [view.broadcast(array.shape) for view in array.operands[:2]]
    if isinstance(array.op, Assign):
        return array.operands[1:]
    return () if isinstance(array.op, Take) or sums_of(array) else array.operands


class Elements(Stage):
    """A group of sources and maps. Each element has a thread, or several lanes if it has a sum."""

    def __init__(self, group: Group) -> None:
        self.group, self.shape = group, _filled(group.arrays[0]).shape
        self.sums = {array: sums_of(array) for array in group.arrays}
        every_sum = [each for sums in self.sums.values() for each in sums]
        self.longest = max(every_sum, key=lambda each: each.terms, default=None)
        count = _filled(group.arrays[0]).size
        super().__init__(group, count, count * max(1, sum(each.terms for each in every_sum)))

    def lanes(self, team: Team) -> int:
        """A power of 2: enough to occupy the team, while memory is still read in whole sectors."""
        if self.longest is None:
            return 1
        count = team.share(self.count)
        if self.longest.has_adjacent_terms:
            lanes = min(max(team.size // count, SECTOR), team.block_size)
        else:
            lanes = min(team.size // count, team.block_size // min(count, SECTOR))
        lanes = min(lanes, self.longest.terms // 4)  # a few terms are quicker in one thread
        return 1 << max(lanes, 1).bit_length() - 1

    def threads(self, team: Team) -> int:
        return self.count * self.lanes(team)

    def keeps_to_its_rows(self, rows: int, changing: Set[Array]) -> bool:
        if rows == 1:
            return True
        if not self.shape or self.shape[0] % rows:
            return False
        for array, sums in self.sums.items():
            if isinstance(array.op, Take) and not changing.isdisjoint(array.inputs):
                return False
            touched = [(view, view.first()) for view in [_filled(array), *_read_in_step(array)]]
            touched += [factor for each in sums for factor in each.factors]
            for elements, terms in touched:
                if elements.base in changing and not _stays(elements.squeezed(), terms, rows):
                    return False
        return True

    def write(self, text: Text, team: Team) -> None:
        if self.longest is None:
            with team.for_each(text, self.count):
                self._write_element(text, {})
            return

        text.add(f"const int lanes = {text.number(self.lanes(team))}, width = blockDim.x / lanes;")
        if self.longest.has_adjacent_terms:
            text.add("const int lane = threadIdx.x % lanes, seat = threadIdx.x / lanes;")
            text.add("const int lane_distance = 1;")
        else:
            text.add("const int lane = threadIdx.x / width, seat = threadIdx.x % width;")
            text.add("const int lane_distance = width;")
        start, stop = team.bounds(text, self.count)
        first, step = f"{start} + (Index){team.block} * width", f"{team.blocks} * width"
        with text.block(f"for (Index tile = {first}; tile < {stop}; tile += {step})"):
            text.add("const Index i = tile + seat;", f"const bool has_element = i < {stop};")
            totals = {}
            for number, (array, sums) in enumerate(self.sums.items()):
                totals[array] = [f"total{number}_{part}" for part in range(len(sums))]
                for each, total in zip(sums, totals[array]):
                    write_total(text, each, total, "has_element")
            with text.block("if (has_element && lane == 0)"):
                self._write_element(text, totals)

    def _write_element(self, text: Text, totals: dict[Array, list[str]]) -> None:
        names: dict[Array | View, str] = {}

        def define(key: Array | View, expression: str) -> str:
            names[key] = name = f"x{len(names)}"
            expression = f"({expression}) != 0" if key.dtype == "bool" else expression
            text.add(f"const {stored_type(key.dtype)} {name} = {expression};")
            return name

        for array in self.group.arrays:
            operands = []
            for view in map(View.squeezed, _read_in_step(array)):
                name = names.get(view.base) or names.get(view)
                operands.append(name or define(view, text.element(view)))
            define(array, _formula(text, array, operands, totals.get(array, [])))
        for array in self.group.results:
            text.add(f"{text.element(_filled(array))} = {names[array]};")


def _stays(elements: View, terms: View, rows: int) -> bool:
    """Whether each of so many parts of the first axis reaches only the same part of the base."""
    part, in_a_part = elements.base.size // rows, elements.shape[0] // rows
    axes = zip([in_a_part, *elements.shape[1:], *terms.shape], elements.strides + terms.strides)
    reaches = [(length - 1) * stride for length, stride in axes]
    lowest = elements.offset + sum(reach for reach in reaches if reach < 0)
    highest = elements.offset + sum(reach for reach in reaches if reach > 0)
    moves_with_the_base = elements.strides[0] * elements.shape[0] == elements.base.size
    return moves_with_the_base and 0 <= lowest and highest < part


def _formula(text: Text, array: Array, operands: list[str], totals: list[str]) -> str:
    """The C for element i. It may first add a check."""
    match array.op:
        case AddProduct() | AddTwoProducts():
            return f"{operands[0]} + {operands[1]} * ({' + '.join(totals)})"
        case _ if totals:
            return totals[0]
        case Take():
            return _taken(text, array)
        case Positions():
            return _position(text, array, *operands)
        case Trial():  # as NumPy has it: from the nearer tail
            uniform, chance = operands
            text.add(f"if (!({chance} >= 0 && {chance} <= 1)) {text.flag()} = 1;")
            return f"{chance} > 0.5 ? {uniform} <= {chance} : {uniform} > 1.0 - {chance}"
        case Assign("inc"):
            return " + ".join(_wrapping(array, [text.element(_filled(array)), *operands]))
    if isinstance(array.op, Assign) or is_copy(array):
        return operands[0]
    formula = str(formula_of(array))
    if array.op in _MAY_OVERFLOW:
        return formula.format(*_wrapping(array, operands))
    if array.op in (scalar.absolute, scalar.floor_div) and array.dtype.startswith("int"):
        negated = f"({C_TYPES[array.dtype]})-({wrapping_type(array.dtype)}){{0}}"
        formula = formula.replace("-{0}", negated)
    return formula.format(*operands)


def _wrapping(array: Array, operands: list[str]) -> list[str]:
    if "int" not in array.dtype:
        return operands
    return [f"({wrapping_type(array.dtype)}){operand}" for operand in operands]


def _taken(text: Text, array: Array) -> str:
    x, *positions = array.operands
    if not x.size:  # every index is bad, and has set the flag
        return "0"
    name = f"taken{len(text.lines)}"
    text.add(f"{stored_type(x.dtype)} {name};")
    with text.block(""):
        text.add(row_and_column(array.shape), f"{name} = {picked(text, x, positions)};")
    return name


def _position(text: Text, array: Array, index: str) -> str:
    """A bad index sets the flag, and picks 0 so that nothing strays before the flag is read."""
    op = array.op_as(Positions)
    size = text.number(op.size)
    if op.kind != "label" and array.operands[0].dtype.startswith("int"):
        index = f"({index} < 0 ? (long long){index} + {size} : {index})"
    is_bad = f"(unsigned long long){index} >= {size}"  # a negative number becomes a huge one
    text.add(f"if ({is_bad}) {text.flag()} = 1;")
    return f"{is_bad} ? 0 : {index}"
