"""Compiles the model and the harness's inner loops with mypyc, where there is a C compiler.

The wheel holds the same source either way. BPFSPILL_PURE=1 skips the compile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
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
    "bpfspill/core/verifier/bounds.py",
    "bpfspill/core/verifier/branches.py",
    "bpfspill/core/verifier/buffers.py",
    "bpfspill/core/verifier/depth.py",
    "bpfspill/core/verifier/following.py",
    "bpfspill/core/verifier/handing.py",
    "bpfspill/core/verifier/operations.py",
    "bpfspill/core/verifier/outline.py",
    "bpfspill/core/verifier/paths/*.py",
    "bpfspill/core/verifier/program.py",
    "bpfspill/core/verifier/scalars.py",
    "bpfspill/core/verifier/state.py",
    "bpfspill/core/verifier/step.py",
    "bpfspill/core/verifier/trace.py",
    "bpfspill/core/verifier/truncation.py",
    "bpfspill/core/verifier/values.py",
    "bpfspill/core/verifier/walk.py",
    "bpfspill/llvm/formats/dag_dump.py",
    "bpfspill/llvm/formats/mir.py",
    "bpfspill/llvm/formats/mir_instruction.py",
)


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
        argv = [sys.executable, __file__, built, *names]
        if subprocess.run(argv, cwd=self.scratch, check=False).returncode:
            self.app.display_warning("mypyc failed, so this wheel is pure Python, which is slower")
            return
        build_data.update(pure_python=False, infer_tag=True)
        for library in built.rglob("*.so"):
            build_data["force_include"][str(library)] = str(library.relative_to(built))

    def finalize(self, version, build_data, artifact_path):
        if self.scratch:
            shutil.rmtree(self.scratch)


def compile_modules(built, sources):
    """Runs mypyc, with the C spread over the cores. setuptools would compile it all on one."""
    from mypyc.build import mypycify
    from setuptools import setup
    from setuptools.command.build_ext import build_ext

    cores = os.cpu_count() or 1
    arguments = ["--follow-imports=silent", "--ignore-missing-imports", *sources]
    options = {"opt_level": "2", "debug_level": "0", "multi_file": True}
    library, *shims = mypycify(arguments, group_name="bpfmodel.all", **options)
    library.include_dirs.append("build/bpfmodel")
    # Half of the time is spent in short calls into Python's own library.
    library.extra_compile_args += ["-fno-plt"] * (sys.platform == "linux")
    # Each file takes a second just to read the headers, so they are joined into one for each core.
    by_module = [name for name in library.sources if Path(name).name.startswith("__native_bpf")]
    library.sources = [name for name in library.sources if name not in by_module]
    by_module.sort(key=os.path.getsize)
    for core in range(cores):
        unit = Path(f"unit{core}.c")
        unit.write_text("".join(f'#include "{name}"\n' for name in by_module[core::cores]))
        library.sources.append(str(unit))

    class ParallelBuild(build_ext):
        def build_extensions(self):
            compile_files = self.compiler.compile

            def compile_each(files, **options):
                parts = pool.map(lambda file: compile_files([file], **options), files)
                return [path for part in parts for path in part]

            with ThreadPoolExecutor(cores) as pool:
                self.compiler.compile = compile_each
                super().build_extensions()

    setup(
        ext_modules=[library, *shims],
        packages=[],
        cmdclass={"build_ext": ParallelBuild},
        script_args=["build_ext", "--parallel", str(cores), "--build-lib", built],
    )


if __name__ == "__main__":
    compile_modules(sys.argv[1], sys.argv[2:])
