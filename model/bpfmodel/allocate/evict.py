"""Predicts DefaultEvictionAdvisor: which ranges give up their register to another."""

from typing import Final

from bpfmodel.allocate.code import Virtual
from bpfmodel.allocate.queue import DONE, preferred_register
from bpfmodel.allocate.registers import Register, RegisterFile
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

    def can_claim_hint(self, virtual: Virtual, register: Register, clobbered: int) -> bool:
        self.best_hints, self.best_weight = 1, 0.0
        return not clobbered & register.bit and self._beats_best(virtual, register, True)

    def cheapest(
        self, virtual: Virtual, order: list[Register], hints: int, clobbered: int
    ) -> Register | None:
        """The first `hints` of the order are taken as soon as one can be had."""
        self.best_hints, self.best_weight = _NO_LIMIT, 0.0
        best = None
        for place, register in enumerate(order):
            if not clobbered & register.bit and self._beats_best(virtual, register, False):
                best = register
                if place < hints:
                    break
        return best

    def evict(self, virtual: Virtual, register: Register) -> list[Virtual]:
        if not virtual.cascade:
            virtual.cascade = self.next_cascade
            self.next_cascade += 1
        evicted = []
        position = register.first_tenant_after(virtual.start)
        while position < len(register.tenants) and register.tenants[position].start < virtual.end:
            tenant = register.tenants[position]
            self.file.unassign(tenant)
            tenant.cascade = virtual.cascade
            evicted.append(tenant)
        return evicted

    def _beats_best(self, virtual: Virtual, register: Register, for_hint: bool) -> bool:
        """Predicts canEvictInterferenceBasedOnCost, and notes the cost if it is the new best."""
        tenants = register.tenants
        cascade = virtual.cascade or self.next_cascade
        hints, weight = 0, 0.0
        first = end = register.first_tenant_after(virtual.start)
        while end < len(tenants) and tenants[end].start < virtual.end:
            tenant = tenants[end]
            end += 1
            if (
                tenant.stage == DONE
                or tenant.cascade == cascade
                or end - first == _TOO_MANY_TENANTS
            ):
                return False
            is_urgent = _is_urgent(virtual, tenant)
            if tenant.cascade > cascade:
                if not is_urgent:
                    return False
                hints += _CASCADE_PENALTY
            is_at_hint = preferred_register(tenant) == register.number
            if virtual.weight <= tenant.weight and (is_at_hint or not for_hint):
                return False
            hints += 1 if is_at_hint else 0
            weight = max(weight, tenant.weight)
        if hints > self.best_hints or (hints == self.best_hints and weight >= self.best_weight):
            return False
        if self.best_hints != _NO_LIMIT:
            for position in range(first, end):
                tenant = tenants[position]
                if not _is_urgent(virtual, tenant) and not self._could_move(tenant):
                    return False
        if register.is_reserved_against(virtual):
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
