"""Generates C for a small kernel. The FFI call goes to BuildCHost, which reaches PrintType."""

import sys

import tvm
from tvm import te


def lower():
    source = te.placeholder((16,), name="source")
    doubled = te.compute((16,), lambda index: source[index] * 2, name="doubled")
    kernel = te.create_prim_func([source, doubled]).with_attr("global_symbol", "double_all")
    target = tvm.target.Target("c", host="c")
    module = tvm.tirx.transform.BindTarget(target)(tvm.IRModule({"double_all": kernel}))
    pipeline, finish_host, _ = tvm.tirx.get_default_tir_pipeline(target)
    return finish_host()(pipeline(module)), target


def main(count):
    module, target = lower()
    build = tvm.get_global_func("target.build.c")
    for _ in range(count):
        built = build(module, target)  # @call
    assert "double_all" in built.inspect_source()


main(int(sys.argv[1]))
