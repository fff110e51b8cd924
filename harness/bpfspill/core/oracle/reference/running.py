"""Runs a function's IR as `Executable` runs its object: on given arguments, with given mocks.

A mock works on the machine's memory. So each storage that it can reach has a region there, which
is brought up to date before a call and read back after it.
"""

from collections.abc import Mapping, Sequence

from bpfspill.core.oracle.execute import Buffer, Mock, Process, Run
from bpfspill.core.oracle.execute.image import Image
from bpfspill.core.oracle.execute.machine import ALL, MAX_STEPS, Machine
from bpfspill.core.oracle.execute.memory import Memory, Region
from bpfspill.core.oracle.reference.environment import CallSite, Site
from bpfspill.core.oracle.reference.interpreter import Interpreter
from bpfspill.core.oracle.reference.routine import Block, Frame
from bpfspill.core.oracle.reference.storage import Place, Source, Storage
from bpfspill.core.oracle.reference.values import Address, Discarded, Value, needed, ones, width
from bpfspill.llvm.formats.elf import BpfObject
from bpfspill.llvm.formats.ir import Module, Type
from bpfspill.system.errors import InputError


class IrExecutable:
    def __init__(self, module: Module) -> None:
        self._run = Interpreter(module)

    def run(
        self,
        function: str,
        arguments: Sequence[int | bytes | Buffer] = (),
        mocks: Mapping[int | str, Mock] | None = None,
        *,
        result_bits: int = 64,
        seed: int = 0,
        step_limit: int = MAX_STEPS,
    ) -> Run:
        """Raises Discarded where the IR doesn't settle what happens. Undefined bytes read as 0."""
        run = self._run
        if function not in run.module.functions:
            raise InputError(f"the IR has no function named {function}")
        world = _Mocked(run, mocks or {}, seed)
        run.start(world, step_limit)
        routine, buffers = run.routine(function), []
        values: list[Value] = []
        for site, argument in zip(routine.parameters, arguments, strict=False):
            if isinstance(argument, int):
                values.append(argument & ones(width(site.type)))
            else:
                data, align = argument if isinstance(argument, Buffer) else Buffer(argument)
                buffers.append(world.process.memory.add(site.name, data, align))
                values.append(world.pointer(buffers[-1].address))
        result = needed(run.enter(routine, values), "the result") & ones(result_bits)
        run.memory.require_no_hazard()
        world.write_out()
        after = tuple(bytes(buffer.data) for buffer in buffers)
        return Run(result, after, self._changed(), tuple(world.process.calls))

    def _changed(self) -> dict[str, bytes]:
        run, found = self._run, {}
        for storage in dict.fromkeys(storage for storage, _, _ in run.memory.writes):
            if storage.place is Place.GLOBAL and run.globals.is_visible(storage):
                before = _plain(run.globals.initial(storage) or []).ljust(storage.size, b"\0")
                if (after := _plain(storage.read(0, storage.size))) != before:
                    found[storage.name] = after
        return found


class _Mocked:
    def __init__(self, run: Interpreter, mocks: Mapping[int | str, Mock], seed: int) -> None:
        self._run, is_big = run, run.order == "big"
        nothing = Image(BpfObject(is_big, [], {}, {}))
        self.process = Process(nothing, Machine(Memory(is_big)), mocks, seed)
        self._regions: dict[Storage, Region] = {}

    def read(self, site: Site, source: Source, offset: int, size: int) -> bytes:
        if source.storage.place is not Place.GLOBAL:
            raise Discarded("it reads memory that it wasn't given")
        return bytes(size)

    def sets(self, variable: Storage) -> bool:
        return False

    def leaves(self, block: Block, frame: Frame) -> None:
        pass

    def call(self, site: CallSite, callee: int | str, arguments: Sequence[Value]) -> Value:
        numbers = [self._number(value) for value in arguments]
        self.write_out()
        before = {storage: bytes(region.data) for storage, region in self._regions.items()}
        result = self.process.call_out(callee, numbers, site.result.function.name)
        for storage, old in before.items():
            if self._regions[storage].data != old:
                storage.write(0, list(self._regions[storage].data))
                self._run.memory.writes[storage, 0, storage.size] = None
        return self._value(result, site.result.type)

    def write_out(self) -> None:
        for storage, region in self._regions.items():
            region.data[:] = _plain(storage.read(0, storage.size))

    def pointer(self, address: int) -> Address:
        region = self.process.memory.region_at(address)
        storage = next((s for s, known in self._regions.items() if known is region), None)
        if storage is None:
            align = region.address & -region.address
            storage = Storage(Place.LOCAL, region.name, len(region.data), align)
            storage.reset(0, list(region.data))
            self._regions[storage] = region
        return Address(storage, address - region.address)

    def _value(self, number: int, held: Type) -> Value:
        if held.kind == "pointer" and number & ALL:
            return self.pointer(number & ALL)
        return number & ones(width(held))

    def _number(self, value: Value) -> int:
        if not isinstance(value, Address):
            return needed(value, "an argument")
        storage = value.storage
        if storage.place is Place.GLOBAL:
            self._run.memory.open(storage, is_volatile=False)
        if storage not in self._regions:
            blank = bytes(storage.size)
            self._regions[storage] = self.process.memory.add(storage.name, blank, storage.align)
        return self._regions[storage].address + value.offset


def _plain(cells: Sequence[object]) -> bytes:
    return bytes(cell if isinstance(cell, int) else 0 for cell in cells)
