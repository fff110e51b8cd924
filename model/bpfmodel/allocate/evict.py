"""Predicts DefaultEvictionAdvisor: which ranges give up their register to another."""

from typing import Final

from bpfmodel.allocate.code import Virtual
from bpfmodel.allocate.opcodes import ALLOCATION_ORDER, NO_REGISTER
from bpfmodel.allocate.queue import DONE, preferred_register
from bpfmodel.allocate.registers import RegisterFile
from bpfmodel.allocate.weights import UNSPILLABLE

_TOO_MANY_TENANTS: Final = 10
_CASCADE_PENALTY: Final = 10
_NO_LIMIT: Final = 1 << 30


class Evictor:
    """A range takes its evictor's cascade number, and yields only to a higher one from then on."""

    def __init__(self, file: RegisterFile) -> None:
        self.file = file
        self.next_cascade = 1
        # The cost to beat: hints broken, then the heaviest range evicted.
        self.best_hints = _NO_LIMIT
        self.best_weight = 0.0

    def can_claim_hint(self, virtual: Virtual, number: int, clobbered: int) -> bool:
        self.best_hints, self.best_weight = 1, 0.0
        return not clobbered >> number & 1 and self._beats_best(virtual, number, True)

    def cheapest(self, virtual: Virtual, hints: list[int], clobbered: int) -> int:
        self.best_hints, self.best_weight = _NO_LIMIT, 0.0
        for number in hints:
            if not clobbered >> number & 1 and self._beats_best(virtual, number, False):
                return number
        best = NO_REGISTER
        for number in ALLOCATION_ORDER:
            if clobbered >> number & 1 or number in hints:
                continue
            if self._beats_best(virtual, number, False):
                best = number
        return best

    def evict(self, virtual: Virtual, number: int) -> list[Virtual]:
        if not virtual.cascade:
            virtual.cascade = self.next_cascade
            self.next_cascade += 1
        evicted = self._tenants(virtual, number)
        for tenant in evicted:
            self.file.unassign(tenant)
            tenant.cascade = virtual.cascade
        return evicted

    def _tenants(self, virtual: Virtual, number: int) -> list[Virtual]:
        register = self.file.registers[number]
        tenants = register.tenants
        first = end = register.first_tenant_after(virtual.start)
        limit = min(len(tenants), first + _TOO_MANY_TENANTS)
        while end < limit and tenants[end].start < virtual.end:
            end += 1
        return tenants[first:end]

    def _beats_best(self, virtual: Virtual, number: int, for_hint: bool) -> bool:
        """Predicts canEvictInterferenceBasedOnCost, and notes the cost if it is the new best."""
        tenants = self._tenants(virtual, number)
        if len(tenants) == _TOO_MANY_TENANTS:
            return False
        cascade = virtual.cascade or self.next_cascade
        hints, weight = 0, 0.0
        for tenant in tenants:
            if tenant.stage == DONE or tenant.cascade == cascade:
                return False
            is_urgent = _is_urgent(virtual, tenant)
            if tenant.cascade > cascade:
                if not is_urgent:
                    return False
                hints += _CASCADE_PENALTY
            if preferred_register(tenant) == number:
                hints += 1
            elif for_hint:
                is_urgent = True
            if not is_urgent and virtual.weight <= tenant.weight:
                return False
            weight = max(weight, tenant.weight)
        if hints > self.best_hints or (hints == self.best_hints and weight >= self.best_weight):
            return False
        if self.file.registers[number].is_reserved_against(virtual):
            return False
        if self.best_hints != _NO_LIMIT:
            for tenant in tenants:
                if not _is_urgent(virtual, tenant) and not self._could_move(tenant):
                    return False
        self.best_hints, self.best_weight = hints, weight
        return True

    def _could_move(self, tenant: Virtual) -> bool:
        """Predicts canReassign, which overlooks calls and the registers' own values."""
        for register in self.file.registers:
            if register.number != tenant.register and register.is_vacant_for(tenant):
                return True
        return False


def _is_urgent(virtual: Virtual, tenant: Virtual) -> bool:
    return virtual.weight == UNSPILLABLE and tenant.weight != UNSPILLABLE
