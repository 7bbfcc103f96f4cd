"""Data breakpoints, disassembly, instruction steps, memory, registers and modules."""

import base64

import pytest

from dap_proxy.arch import cpu
from tests.harness.toolchain import IS_ARM
from tests.harness.trouble import CASES, FAULTS, faults, focus


def test_data_breakpoint_finds_who_overwrites_a_field(debug):
    debug.run_to(FAULTS.at("balance"), CASES, "overwrite", path=faults())
    debug.set_breakpoints(FAULTS)
    account, request = debug.variables()["account"], debug.client.request

    def info(name, parent=account):
        return request(
            "dataBreakpointInfo", {"variablesReference": parent["variablesReference"], "name": name}
        )

    def watch(*wanted):
        return request("setDataBreakpoints", {"breakpoints": wanted})["breakpoints"]

    assert info("notes")["dataId"] is None
    assert info("faults", debug.scopes("overwrite")["Globals"])["dataId"] is None
    field = info("balance")["dataId"]
    start = int(account["memoryReference"], 16)
    crowd = watch(*({"dataId": f"{start + 16 + 8 * index:#x}/8"} for index in range(5)))
    assert [each["verified"] for each in crowd] == [True, True, True, True, False]
    [written] = watch({"dataId": field})

    stop = debug.resume()
    assert (stop.reason, stop.hit) == ("data breakpoint", [written["id"]])
    assert focus(debug).where == "faults.cpp:set_name"
    assert debug.places()[1:] == ["cases.py:overwrite", "cases.py:main"]
    assert "much too long" in debug.locals(focus(debug))["text"]

    watch()
    debug.set_breakpoints(FAULTS, FAULTS.at("balance"))
    assert debug.resume().where == "faults.cpp:balance"
    watch({"dataId": field, "accessType": "readWrite"})
    assert (debug.resume().reason, debug.stop.frame.name) == ("data breakpoint", "balance")
    assert debug.finish() == 0
    assert debug.output() == f"{int.from_bytes(b' lon', 'little')}\n"


@pytest.mark.full
def test_data_breakpoint_on_a_range_of_addresses(debug):
    debug.run_to(FAULTS.at("balance"), CASES, "overwrite", path=faults())
    debug.set_breakpoints(FAULTS)
    wanted = {"name": debug.variables()["account"]["memoryReference"], "asAddress": True, "bytes": 24}
    data = debug.client.request("dataBreakpointInfo", wanted)["dataId"]

    assert "dataId" in debug.client.refusal("setDataBreakpoints", {"breakpoints": [{"dataId": "0x10/-1"}]})
    debug.client.request("setDataBreakpoints", {"breakpoints": [{"dataId": data}]})

    assert debug.resume().reason == "data breakpoint"
    assert "short" in debug.locals(focus(debug))["text"]
    debug.client.request("setDataBreakpoints", {"breakpoints": []})
    assert debug.finish() == 0


def test_instructions_memory_registers_and_modules(debug):
    stop = debug.run_to(FAULTS.at("balance"), CASES, "overwrite", path=faults())
    request = debug.client.request

    def pc():
        return debug.stop.frame.raw["instructionPointerReference"]

    def step(command):
        request(command, {"threadId": stop.thread, "granularity": "instruction"})
        debug.wait_stop()
        return pc()

    def read(reference, count, offset=0):
        body = request("readMemory", {"memoryReference": reference, "offset": offset, "count": count})
        return base64.b64decode(body.get("data", ""))

    wanted = {"memoryReference": pc(), "instructionOffset": -50, "instructionCount": 100}
    listing = request("disassemble", wanted)["instructions"]
    addresses = [each["address"] for each in listing]
    sizes = [len(bytes.fromhex(each["instructionBytes"])) for each in listing]
    assert addresses[50] == pc()
    assert [int(at, 16) + size for at, size in zip(addresses, sizes, strict=True)][:-1] == [
        int(at, 16) for at in addresses[1:]
    ]
    assert listing[50]["line"] == FAULTS.at("balance").line
    # The breakpoint's own bytes are hidden.
    load, start = ("ldr", b"\xe0") if IS_ARM else ("mov", b"\x48")
    assert listing[50]["instruction"].startswith(load) and read(pc(), len(start)) == start
    nowhere = request("disassemble", {"memoryReference": "0x10", "instructionCount": 2})["instructions"]
    assert [each["presentationHint"] for each in nowhere] == ["invalid"] * 2

    account = debug.variables()["account"]["memoryReference"]
    assert read(account, 12) == b"savings\0d\0\0\0"
    assert read("0x10", 4) == b""
    request("writeMemory", {"memoryReference": account, "offset": 8, "data": "Kg=="})
    assert debug.evaluate("account->balance") == "42"

    assert [step("stepIn"), step("next")] == addresses[51:53]
    registers = debug.values(debug.scopes()["Registers"])
    assert (registers[cpu.PC], registers[cpu.RESULT]) == (pc(), hex(42))

    call = next(index for index in range(53, 100) if cpu.is_call(listing[index]["instruction"]))
    debug.set_breakpoints(FAULTS)
    request("setInstructionBreakpoints", {"breakpoints": [{"instructionReference": addresses[call]}]})
    assert (debug.resume().reason, pc()) == ("instruction breakpoint", addresses[call])
    assert step("next") == addresses[call + 1]

    modules = {each["name"]: each for each in request("modules", {})["modules"]}
    assert modules["faults.so"]["id"] == stop.frame.raw["moduleId"]
    assert modules["faults.so"]["symbolStatus"] == "Debug information loaded"
    assert modules["linux-vdso.so.1"]["symbolStatus"] == "Stripped: exported names only"

    assert (debug.resume().reason, pc()) == ("instruction breakpoint", addresses[call])
    assert step("stepIn") not in addresses
    assert debug.places()[0] == "faults.cpp:balance_return"
    assert debug.finish() == 0
