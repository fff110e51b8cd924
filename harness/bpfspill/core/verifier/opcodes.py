"""The operations and the tests that an instruction can name."""

from typing import Final

# The upper half of an opcode.
ADD: Final = 0x00
SUBTRACT: Final = 0x10
MULTIPLY: Final = 0x20
DIVIDE: Final = 0x30
OR: Final = 0x40
AND: Final = 0x50
LEFT: Final = 0x60
RIGHT: Final = 0x70
NEGATE: Final = 0x80
REMAINDER: Final = 0x90
XOR: Final = 0xA0
MOVE: Final = 0xB0
SIGNED_RIGHT: Final = 0xC0
SWAP: Final = 0xD0
EQUAL: Final = 0x10
ANY_BIT: Final = 0x40
UNEQUAL: Final = 0x50
# For each ordering: whether it is signed, whether the left operand is the lesser, and the least
# difference between the two.
ORDERINGS: Final = {
    0x20: (False, False, 1),
    0x30: (False, False, 0),
    0x60: (True, False, 1),
    0x70: (True, False, 0),
    0xA0: (False, True, 1),
    0xB0: (False, True, 0),
    0xC0: (True, True, 1),
    0xD0: (True, True, 0),
}
SHIFTS: Final = (LEFT, RIGHT, SIGNED_RIGHT)
# Most kernels bound these only where their second operand is a constant.
BY_A_CONSTANT: Final = (LEFT, RIGHT, SIGNED_RIGHT, DIVIDE, REMAINDER)

# In the immediate of an atomic operation.
FETCH: Final = 0x01
COMPARE_EXCHANGE: Final = 0xF1
STORE_RELEASE: Final = 0x110
