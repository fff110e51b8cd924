"""Predicts the functions of a file that `-stop-before=finalize-isel` wrote. No compiler runs."""

import re
from pathlib import Path

from bpfmodel.predict import release_note
from bpfmodel.profile import CPUS, Fix, Profile
from bpfspill.core.compare.predictions import Forecast, from_selection
from bpfspill.core.compare.results import Result, Verdicts
from bpfspill.core.skipped import Skipped
from bpfspill.llvm.formats.mir import parse_each
from bpfspill.llvm.formats.mir_module import embedded_module
from bpfspill.system.collector import rare_collections
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text

_PRODUCER = re.compile(r'!\{!"[^"\n]*clang version (\d{1,3})\.')
_CPU = re.compile(r'"target-cpu"="(\w+)"')
_TRIPLE = re.compile(r'^ *target triple = "([^"\n]*)"', re.MULTILINE)
_NO_IR = "there is no IR with it, so what some passes ask of the IR is guessed"


class SavedMir:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        lines = read_text(path).replace("\N{NO-BREAK SPACE}", " ").split("\n")
        self.text = text = "\n".join([line.rstrip() for line in lines])
        if "--- |" not in text and "# Machine code for" not in text and "\nbody:" not in text:
            raise InputError(
                f"{path} isn't machine IR, which clang writes with "
                "-S -mllvm -stop-before=finalize-isel"
            )
        triple, producer = _TRIPLE.search(text), _PRODUCER.search(text)
        if triple and not triple[1].startswith("bpf"):
            raise InputError(f"{path} is machine IR for {triple[1]}, not for BPF")
        # What the file says of how it was made, or None.
        self.release = producer and producer[1]
        self.cpu = next((cpu for cpu in _CPU.findall(text) if cpu in CPUS), None)

    @rare_collections()
    def predict(self, llvm: str, profile: Profile, limit: int, schedule: bool) -> Verdicts:
        """A function that can't be read or is outside the model costs only itself."""
        blank = Result(self.name, "", llvm, profile.cpu, profile.fix)
        if reason := self._obstacle(profile):
            return [Skipped(self.name, llvm, profile.cpu, profile.fix, reason)]
        module = embedded_module(self.text)
        remarks = (*release_note(profile.release), *([] if module else [_NO_IR]))
        if self.release and self.release != str(profile.release):
            remarks += (f"it was selected by LLVM {self.release}; another may select other code",)
        functions = dict(parse_each(self.text, module))
        for name in module.functions if module else ():
            functions.setdefault(name, InputError(f"the machine code of {name} is missing"))
        results: Verdicts = []
        for name, function in functions.items():
            if isinstance(function, InputError):
                forecast = Forecast(outside=str(function))
            else:
                defined = module.functions if module else ()
                forecast = from_selection(function, profile, limit, defined=defined)
                if schedule and forecast.figures:
                    forecast = forecast._replace(figures=forecast.figures.with_schedule(function))
            result = blank._replace(function=name, model=forecast.figures, remarks=remarks)
            results.append(result._replace(predicted=forecast.stages, outside=forecast.outside))
        reason = f"{self.name} defines no function"
        return results or [Skipped(self.name, llvm, profile.cpu, profile.fix, reason)]

    def _obstacle(self, profile: Profile) -> str:
        if profile.fix != Fix.NONE:
            return f"the fix {profile.fix} acts before machine IR is written"
        if self.cpu and self.cpu != profile.cpu:
            return f"{self.name} was selected for {self.cpu}, not {profile.cpu}"
        return ""
