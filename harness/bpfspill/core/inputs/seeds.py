"""Where a random search or draw starts, unless the user says."""

import random


def fresh_seed() -> int:
    return random.SystemRandom().randrange(10**9)
