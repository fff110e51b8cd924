"""Runs instruction selection in llvmlite's LLVM, as a program of its own.

That LLVM logs to file descriptor 2, keeps its options for good and exits on any error. The request
is JSON on standard input. Standard output gets the version, then the functions still to select.
"""

import json
import os
import sys

import llvmlite.binding as llvm


def main() -> None:
    request = json.load(sys.stdin)
    print(".".join(map(str, llvm.llvm_version_info)), flush=True)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in request["options"]:
        llvm.set_option("llvmlite", option)
    try:
        module = llvm.parse_assembly(request["ir"])
    except RuntimeError as error:
        sys.exit(str(error))
    target = llvm.Target.from_triple(request["triple"])
    machine = target.create_target_machine(request["cpu"], request["features"], opt=2)
    module.data_layout = str(machine.target_data)  # Older releases spell it differently.
    defined = [
        function
        for function in module.functions
        if not function.is_declaration and function.linkage != llvm.Linkage.available_externally
    ]
    for function in defined[: request["skip"]]:
        function.linkage = llvm.Linkage.available_externally  # No code is generated for these.
    print(json.dumps([function.name for function in defined[request["skip"] :]]), flush=True)
    machine.emit_assembly(module)
    os._exit(0)  # Freeing it all would only cost time.


if __name__ == "__main__":
    main()
