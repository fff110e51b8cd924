"""The queue of units whose successors are all placed."""

from bisect import insort

from bpfmodel.schedule.priority import Priority, summarise
from bpfmodel.schedule.rules import Rules
from bpfmodel.schedule.units import Unit


class ReadyQueue:
    """Predicts RegReductionPriorityQueue, mostly without its scan of the whole queue.

    LLVM scans a vector, and as its comparison is intransitive, the winner can depend on the order
    of that vector. But only the best tier can win, and units of one tier, depth and height do have
    a total order, so each such bucket is kept sorted. A head that beats all other heads of its tier
    beats every unit, and would win any scan. Only when there is none is the tier scanned.
    """

    def __init__(self, rules: Rules) -> None:
        self.priority = Priority(rules)
        self.limit = rules.scan_limit
        self.units: list[Unit] = []  # LLVM's vector.
        self.tiers: dict[int, dict[int, list[Unit]]] = {}  # Of the units within the limit.
        self.calls = 0
        self.arrivals = 0

    def push(self, unit: Unit) -> None:
        self.arrivals += 1
        unit.arrival = self.arrivals
        unit.position = len(self.units)
        self.units.append(unit)
        self.enter_bucket(unit)

    def pop(self) -> Unit:
        best = self._best()
        self.leave_bucket(best)
        last = self.units.pop()
        if last is not best:
            was_past_limit = last.position >= self.limit
            last.position = best.position
            self.units[best.position] = last
            if was_past_limit:
                self.enter_bucket(last)
        best.position = -1
        return best

    def visible(self) -> list[Unit]:
        return self.units[: self.limit]

    def enter_bucket(self, unit: Unit) -> None:
        """Puts a queued unit in its bucket. Its scores may change only while it is out of it."""
        if unit.position < 0:
            return
        summarise(unit)
        if unit.position >= self.limit:
            return
        if unit.is_call:
            self.calls += 1
            return
        buckets = self.tiers.get(unit.tier)
        if buckets is None:
            buckets = self.tiers[unit.tier] = {}
        bucket = buckets.get(_bucket_key(unit))
        if bucket is None:
            buckets[_bucket_key(unit)] = [unit]
        elif bucket[-1].tie_breakers < unit.tie_breakers:
            bucket.append(unit)
        else:
            insort(bucket, unit, key=_tie_breakers)

    def leave_bucket(self, unit: Unit) -> None:
        if not 0 <= unit.position < self.limit:
            return
        if unit.is_call:
            self.calls -= 1
            return
        buckets = self.tiers[unit.tier]
        bucket = buckets[_bucket_key(unit)]
        if len(bucket) > 1:
            bucket.remove(unit)
        elif len(buckets) > 1:
            del buckets[_bucket_key(unit)]
        else:
            del self.tiers[unit.tier]

    def _best(self) -> Unit:
        priority = self.priority
        if self.calls:  # A call is compared by other rules, which cut across the tiers.
            return priority.scan(self.visible())
        best_tier = min(self.tiers)
        heads = [bucket[0] for bucket in self.tiers[best_tier].values()]
        best = priority.scan(heads)
        for head in heads:
            if head is best:
                return best  # It has beaten the rest in the scan.
            if priority.beats(head, best):
                break
        return priority.scan([unit for unit in self.visible() if unit.tier == best_tier])


def _tie_breakers(unit: Unit) -> tuple[int, ...]:
    return unit.tie_breakers


def _bucket_key(unit: Unit) -> int:
    return unit.depth << 30 | unit.height
