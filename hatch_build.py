"""Compiles the model and the harness's inner loops with mypyc, where there is a C compiler.

The wheel holds the same source either way. BPFSPILL_PURE=1 skips the compile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILED = (
    "bpfmodel/**/*.py",
    "bpfspill/core/inputs/generator/evaluation.py",
    "bpfspill/core/inputs/generator/integers.py",
    "bpfspill/core/inputs/generator/operators.py",
    "bpfspill/core/mir_diff.py",
    "bpfspill/core/oracle/execute/generated.py",
    "bpfspill/core/oracle/execute/machine.py",
    "bpfspill/core/oracle/execute/memory.py",
    "bpfspill/core/oracle/execute/process.py",
    "bpfspill/core/verifier/arithmetic.py",
    "bpfspill/core/verifier/depth.py",
    "bpfspill/core/verifier/following.py",
    "bpfspill/core/verifier/outline.py",
    "bpfspill/core/verifier/program.py",
    "bpfspill/core/verifier/state.py",
    "bpfspill/core/verifier/step.py",
    "bpfspill/core/verifier/trace.py",
    "bpfspill/core/verifier/truncation.py",
    "bpfspill/core/verifier/values.py",
    "bpfspill/core/verifier/walk.py",
    "bpfspill/llvm/formats/mir.py",
    "bpfspill/llvm/formats/mir_instruction.py",
)
SETUP = """
import sys
from mypyc.build import mypycify
from setuptools import setup

arguments = ["--follow-imports=silent", "--ignore-missing-imports", *sys.argv[2:]]
modules = mypycify(arguments, opt_level="1", debug_level="0", group_name="bpfmodel.all")
setup(ext_modules=modules, packages=[], script_args=["build_ext", "--build-lib", sys.argv[1]])
"""


class MypycHook(BuildHookInterface):
    scratch = None

    def initialize(self, version, build_data):
        if version == "editable" or os.environ.get("BPFSPILL_PURE"):
            return
        self.scratch = Path(tempfile.mkdtemp())
        for package in self.build_config.packages:
            shutil.copytree(Path(self.root, package), self.scratch / Path(package).name)
        sources = sorted(path for pattern in COMPILED for path in self.scratch.glob(pattern))
        # mypyc gives a compiled package the wrong __path__ when the shared library is inside one.
        sources = [path for path in sources if path.name != "__init__.py"]
        names = [str(path.relative_to(self.scratch)) for path in sources]
        built = self.scratch / "built"
        argv = [sys.executable, "-c", SETUP, built, *names]
        if subprocess.run(argv, cwd=self.scratch, check=False).returncode:
            self.app.display_warning("mypyc failed, so this wheel is pure Python, which is slower")
            return
        build_data.update(pure_python=False, infer_tag=True)
        for library in built.rglob("*.so"):
            build_data["force_include"][str(library)] = str(library.relative_to(built))

    def finalize(self, version, build_data, artifact_path):
        if self.scratch:
            shutil.rmtree(self.scratch)
