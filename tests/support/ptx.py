"""Just enough of a PTX interpreter to run the matmul kernel, one thread at a time."""

import re

_OPERATIONS = {
    "ld.param.u64": lambda value: value,
    "ld.param.u32": lambda value: value,
    "ld.global.f32": lambda value: value,
    "cvta.to.global.u64": lambda value: value,
    "mov.u32": lambda value: value,
    "mov.f32": lambda value: value,
    "setp.ge.u32": lambda a, b: a >= b,
    "mad.lo.u32": lambda a, b, c: (a * b + c) % 2**32,
    "mul.wide.u32": lambda a, b: a * b,
    "add.u32": lambda a, b: (a + b) % 2**32,
    "add.u64": lambda a, b: a + b,
    "fma.rn.f32": lambda a, b, c: a * b + c,
}


def run_thread(ptx, parameters, memory, block, thread):
    """`memory` maps byte addresses to floats. Touching any other address raises KeyError."""
    lines = [line.strip().rstrip(";") for line in ptx[ptx.index("\n{") + 2 :].splitlines()]
    registers = {"%ctaid.x": block, "%tid.x": thread, "0f00000000": 0.0}

    def value(operand):
        if operand.startswith("[%"):
            return memory[registers[operand[1:-1]]]
        if operand.startswith("["):
            return parameters[operand[1:-1]]
        return int(operand) if operand.isdigit() else registers[operand]

    position = 0
    while (line := lines[position]) != "ret":
        position += 1
        guard, operation, operands = re.fullmatch(r"(?:@(\S+) )?(\S*) ?(.*)", line).groups()
        target, *sources = operands.split(", ")
        if not line or line.startswith(".reg") or line.endswith(":") or (guard and not registers[guard]):
            continue
        if operation == "bra":
            position = lines.index(f"{target}:")
        elif operation == "st.global.f32":
            value(target)
            memory[registers[target[1:-1]]] = value(sources[0])
        else:
            registers[target] = _OPERATIONS[operation](*map(value, sources))
