"""The readers of arm64's files and stacks, against the C library and binutils."""

import re
from types import SimpleNamespace

import attrs
import pytest

from tests.arm64.cross import BASE, assembled, binutil, emulate, program
from tests.cpython.test_layout import measure
from tests.harness import toolchain

SIGNED = "-mbranch-protection=standard"


def listing(path, *options):
    found = re.findall(r"(?m)^ +(\w+):\t(\w{8}) \t(.*)$", binutil("objdump", "--disassemble", *options, path))
    return [(int(at, 16), bytes.fromhex(word)[::-1], text) for at, word, text in found]


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", SIGNED), ("-O2", "-fomit-frame-pointer")], ids="".join)
def test_frames_through_a_handler_and_a_leaf_are_the_c_librarys(arm, flags):
    path = program("frames", "-static", *flags)
    start, expected, *dumps = (line.split() for line in emulate(path))
    library = arm.libraries.Library(arm.elf.Elf(str(path)), 0)

    class Dumped(arm.memory.Memory):
        def read_some(self, address, size):
            for at, data in ((int(at), bytes.fromhex(data)) for at, data in dumps):
                if at <= address < at + len(data):
                    return data[address - at :][:size]
            # The first block of the stack starts below the stack pointer.
            lead = int(dumps[0][0]) - address
            return bytes(lead) + self.read_some(address + lead, size - lead) if 0 < lead < size else b""

    libraries = SimpleNamespace(at=lambda address: library if address in library.span else None)
    registers = dict(zip(("pc", "sp", "x29"), map(int, start), strict=True))
    frames = list(arm.backtrace.backtrace(Dumped(), libraries, registers))

    assert [frame.pc for frame in frames[1:]] == list(map(int, expected))
    assert [library.name_at(it.lookup_pc) for it in frames[2:6]] == ["leaf", "large", "growing", "main"]
    assert frames[3].shares_sp == ("-O2" in flags)
    assert len({frame.position for frame in frames}) == len(frames)
    assert frames[-1].cfa, "the stack counts as cut off"


def test_a_stack_ends_at_an_entry_point_without_an_unwind_table(arm, tmp_path):
    assembled(tmp_path, f"mov x29, sp; {'nop;' * 12} bl .")
    table = arm.libraries.Library(arm.elf.Elf(str(tmp_path / "code")), 0).unwind

    assert table.row(BASE + 55).caller({"sp": 4096, "x29": 4096}, lambda at: at).keys() == {"sp", "x29"}


def test_frames_from_instructions_are_those_of_the_unwind_table(arm):
    """At each instruction of two functions, prologues and epilogues included."""
    path = program("frames", "-static", "-O2", SIGNED)
    elf = arm.elf.Elf(str(path))
    table, compared = arm.libraries.Library(elf, 0).unwind, 0
    registers = {"sp": 1 << 20, "x29": 1 << 20, "x30": 1}
    for name in ("leaf", "main"):
        for address, _, _ in listing(path, f"--disassemble={name}"):
            for layout in list(arm.epilogue.returns(elf.read_loaded, address))[:1]:
                caller = table.row(address).caller(registers, lambda at: at)
                assert caller["sp"] == registers["sp"] + layout.size, hex(address)
                # Where the table still has the link register, so must we.
                assert caller["pc"] in (1, registers["sp"] + layout.saved.get("pc", 8)), hex(address)
                assert caller["pc"] != 1 or "pc" not in layout.saved, hex(address)
                compared += 1
    assert compared > 15


def test_statements_are_those_of_readelf(arm):
    path = program("frames", "-static", "-O2", SIGNED)
    library = arm.libraries.Library(arm.elf.Elf(str(path)), 0)
    decoded = binutil("readelf", "--wide", "--debug-dump=decodedline", path)
    theirs = {(int(at, 16), int(it)) for it, at in re.findall(r"(?m)^frames.c +(\d+) +(0x\w+).* x$", decoded)}

    rows = [row for row in library.rows(library.span) if row.is_statement and row.file.endswith("frames.c")]
    assert {(row.address, row.line) for row in rows} == theirs and len(theirs) > 30


def test_jumps_and_calls_are_those_of_objdump(arm):
    instructions = listing(
        binutil("gcc", "-print-file-name=ld-linux-aarch64.so.1").strip(), "--section=.text"
    )
    for address, code, text in instructions:
        name, goal = text.split()[0], re.search(r"(\w+) <", text)
        expected = () if name in ("ret", "brk", "udf") else None if name == "br" else (address + 4,)
        if re.fullmatch(r"b|b\.\w+|[ct]bn?z", name):
            expected = (*expected[: name != "b"], int(goal[1], 16))
        assert arm.flow.instruction(code, address).successors == expected, text
        assert arm.branches.call_target(address, code) == (int(goal[1], 16) if name == "bl" else None), text
        assert arm.cpu.is_call(text) == arm.flow.is_call(int.from_bytes(code, "little")), text
    assert len(instructions) > 10_000


@pytest.mark.parametrize("flags", [(), (SIGNED, "-Wl,-z,force-bti")], ids=["plain", "bti"])
def test_the_linkers_stubs_lead_to_their_imports(arm, flags):
    path = program("frames", "-no-pie", *flags)
    elf = arm.elf.Elf(str(path))
    stubs = re.findall(r"(?m)^(\w+) <(\w+)@plt>:", binutil("objdump", "--disassemble", path))

    for address, name in ((int(at, 16), name) for at, name in stubs):
        slot = arm.branches.slot(address, elf.read_loaded(address, arm.branches.STUB_BYTES))
        assert arm.relocations.imported_name(elf, slot) == name.encode()
    assert len(stubs) > 5


@pytest.mark.parametrize("name", [*toolchain.VERSIONS, "free-threaded"])
def test_cpythons_offsets_are_those_of_the_headers(arm, name):
    tables = arm.layout.LAYOUTS if name in toolchain.VERSIONS else arm.layout.FREE_THREADED_LAYOUTS
    layout = tables[3, int(name[2:]) if name in toolchain.VERSIONS else 14]

    assert attrs.asdict(layout) == {"minor": layout.minor, **measure(toolchain.interpreter(name), "aarch64")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add x0, sp, #40; mov x8, x0; mov w0, #1; str xzr, [sp]", 1040),
        ("sub x8, x29, #16; ldr x0, [x29]", 1984),
        ("mov x8, x19", 3000),
        ("mov x8, x19; add x19, x19, #1", 0),
        ("ldr x8, [sp, #8]", 0),
        ("add x8, sp, #8; ldr x0, [x8], #8", 0),
        ("add x8, sp, #8; mov x0, x8", 0),
        ("add x8, sp, #8; bl .; mov x0, #1", None),
        ("bl .; mov x8, x0", 0),
        ("mov x8, x19; cbz x0, 1f; add x8, sp, #8; 1: nop", 0),
    ],
)
def test_a_result_in_memory_is_found_only_where_that_is_certain(arm, tmp_path, text, expected):
    code = assembled(tmp_path, f"{text}; bl .")
    registers = {"pc": len(code), "sp": 1000, "x29": 2000, "x19": 3000}

    assert arm.results.address(registers, range(len(code)), lambda at, size: code[at:][:size]) == expected


def test_numbers_and_offsets_are_those_of_the_headers(arm, tmp_path):
    cpu = arm.cpu
    facts = {f"SYS_{each.name.lower()}": each.value for each in cpu.Syscall}
    facts |= {
        f"offsetof(ucontext_t, uc_mcontext.{it})": at
        for it, at in (("sp", cpu.CONTEXT_SP), ("pc", cpu.CONTEXT_PC))
    }
    facts["sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs)"] = cpu.SIGNAL_REGISTERS["x0"]
    facts |= {
        "sizeof(pthread_mutex_t)": cpu.MUTEX_BYTES,
        "TRAP_BRKPT": cpu.TRAP_CODE,
        "(char)-1 < 0": cpu.IS_CHAR_SIGNED,
        "EM_AARCH64": cpu.ELF_MACHINE,
    }
    lines = [f"#include <{name}.h>" for name in ("elf", "signal", "stddef", "sys/syscall")]
    lines += [f"_Static_assert(({text}) == {number:d});" for text, number in facts.items()]
    (source := tmp_path / "facts.c").write_text("\n".join(lines))

    assert binutil("gcc", "-D_GNU_SOURCE", "-fsyntax-only", source) == ""
