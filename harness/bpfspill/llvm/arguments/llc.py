"""Translates between clang's flags and llc's options, and finds the llc that a Makefile runs."""

# ruff: noqa: PTH113, PTH118, PTH123
import os

from bpfspill.llvm.arguments.command import Arguments, is_bpf

_VALUED = ("-o", "-march", "-mtriple", "-mcpu", "-mattr", "-filetype")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_DEEPEST_VARIABLE = 8


def llc_options(arguments: Arguments, default_cpu: str) -> list[str]:
    """What clang's flags mean for the backend, as llc takes it."""
    cpu = arguments.cpu or default_cpu
    options = [f"-mtriple={arguments.bpf_target}", *[f"-mcpu={cpu}"] * bool(cpu)]
    options += arguments.backend_options
    options += [f"-mattr={feature}" for feature in arguments.features]
    return options + [f"-O{arguments.level}"] * arguments.level.isdigit()


def clang_flags(llc_words: list[str], target: str) -> list[str]:
    """llc's options as clang's flags, starting with the target. `target` is that of the IR."""
    flags: list[str] = []
    arch = ""
    remaining = iter(llc_words)
    for word in remaining:
        name, equals, value = ("-" + word.lstrip("-")).partition("=")
        if not word.startswith("-") or name == "-":
            continue
        if name in _VALUED and not equals:
            value = next(remaining, "")
        if name == "-march":
            arch = value
        elif name == "-mtriple":
            target = value
        elif name == "-mcpu":
            flags.append(f"-mcpu={value}")
        elif name + value in ("-O0", "-O1", "-O2", "-O3"):
            flags.append(name + value)
        elif name == "-mattr":
            for feature in value.split(","):
                signed = feature if feature.startswith(("+", "-")) else f"+{feature}"
                flags += ["-Xclang", "-target-feature", "-Xclang", signed]
        elif name not in _VALUED:
            flags += ["-mllvm", word]
    return [f"--target={arch or target}", *flags]


def backend_part(arguments: Arguments) -> list[str]:
    """Those of clang's flags that are meant for the backend, which an llc would take over."""
    flags = [f"-mcpu={arguments.cpu}"] if arguments.cpu else []
    for feature in arguments.features:
        flags += ["-Xclang", "-target-feature", "-Xclang", feature]
    return flags + [word for option in arguments.backend_options for word in ("-mllvm", option)]


def llc_runs_in_makefile(folder: str, target: str = "") -> list[list[str]]:
    """Each distinct way in which the folder's Makefile runs llc for BPF, as clang's flags.

    Such an llc runs in a rule of its own, which no compile database records. Nothing is run here:
    only variables that the Makefile sets once are put in, and options that need others are dropped.
    `target` is that of the IR.
    """
    paths = (os.path.join(folder, name) for name in _MAKEFILES)
    path = next((path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)), "")
    if not path:
        return []
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = [line.partition("#")[0] for line in file.read().replace("\\\n", " ").split("\n")]
    variables = _variables([line for line in lines if not line.startswith("\t")])
    runs = []
    for recipe in (line for line in lines if line.startswith("\t")):
        expanded = " ".join(_expanded(recipe.split(), variables, _DEEPEST_VARIABLE))
        for step in expanded.replace("&&", "|").replace(";", "|").split("|"):
            if "-filetype" in step or ("llc" in step.lower() and "=bpf" in step):
                known = [w for w in step.split() if not (w.startswith("-") and "$" in w)]
                flags = clang_flags(known, target)
                if is_bpf(Arguments(flags).target) and flags not in runs:
                    runs.append(flags)
    return runs


def later_llc(arguments: Arguments, target: str, runs: list[list[str]]) -> list[str]:
    """The flags of the llc that takes up a compile's IR, given the Makefile's runs of llc.

    Where the Makefile doesn't settle it, IR for BPF keeps the CPU that it was compiled for.
    """
    if len(runs) == 1:
        return runs[0]
    bpf = Arguments([f"--target={target}", *arguments.words], arguments.folder).bpf_target
    return [f"--target={bpf}", *(backend_part(arguments) if is_bpf(target) else [])]


def _variables(lines: list[str]) -> dict[str, list[str]]:
    settings: dict[str, list[list[str]]] = {}
    for line in lines:
        left, equals, value = line.partition("=")
        if equals and (name := left.rstrip(":?+ \t").strip()):
            settings.setdefault(name, []).append(value.split())
    return {name: values[0] for name, values in settings.items() if len(values) == 1}


def _expanded(words: list[str], variables: dict[str, list[str]], depth: int) -> list[str]:
    """A variable counts where it ends a word: `$(LLC_FLAGS)`, `-mcpu=$(CPU)`."""
    found: list[str] = []
    for word in words:
        start, _, name = word.partition("$")
        if depth and name[1:-1] in variables and len(found) < 1000:
            first, *rest = _expanded(variables[name[1:-1]], variables, depth - 1) or [""]
            found += [start + first, *rest]
        else:
            found.append(word)
    return found
