"""The queue of units whose successors are all placed."""

from bpfmodel.schedule.priority import Priority, tier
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
        self.file(unit)

    def pop(self) -> Unit:
        best = self._best()
        self.unfile(best)
        last = self.units.pop()
        if last is not best:
            was_hidden = last.position >= self.limit
            last.position = best.position
            self.units[best.position] = last
            if was_hidden:
                self.file(last)
        best.position = -1
        return best

    def visible(self) -> list[Unit]:
        return self.units[: self.limit]

    def file(self, unit: Unit) -> None:
        """Puts a visible unit in its bucket. What is compared may change only while it is out."""
        if not 0 <= unit.position < self.limit:
            return
        if unit.is_call:
            self.calls += 1
            return
        unit.tier = tier(unit)
        buckets = self.tiers.get(unit.tier)
        if buckets is None:
            buckets = self.tiers[unit.tier] = {}
        bucket = buckets.get(_bucket_key(unit))
        if bucket is None:
            buckets[_bucket_key(unit)] = [unit]
        elif self.priority.compare(bucket[-1], unit) > 0:
            bucket.append(unit)
        else:
            low, high = 0, len(bucket) - 1
            while low < high:
                middle = (low + high) >> 1
                if self.priority.compare(bucket[middle], unit) > 0:
                    low = middle + 1
                else:
                    high = middle
            bucket.insert(low, unit)

    def unfile(self, unit: Unit) -> None:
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
            if priority.compare(head, best) > 0:
                break
        return priority.scan([unit for unit in self.visible() if unit.tier == best_tier])


def _bucket_key(unit: Unit) -> int:
    return unit.depth << 30 | unit.height
