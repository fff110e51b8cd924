"""Draws the types of a program's variables, and the layouts and contents of its objects."""

from random import Random

from bpfspill.core.inputs.generator.integers import SIGNED, UNSIGNED, Int, draw_integer
from bpfspill.core.inputs.generator.options import Feature
from bpfspill.core.inputs.generator.tree import Field, Layout, Object, Storage

_STORAGES = {
    Feature.GLOBALS: (Storage.GLOBAL, Storage.STATIC),
    Feature.CONSTANT_GLOBALS: (Storage.CONSTANT, Storage.CONSTANT, Storage.VOLATILE_CONSTANT),
    Feature.WEAK_GLOBALS: (Storage.WEAK, Storage.WEAK_CONSTANT),
}
_OFFSET_LIMIT = 1 << 15


class Objects:
    def __init__(self, rng: Random, features: frozenset[Feature], prefix: str) -> None:
        self.rng, self.features, self.prefix = rng, features, prefix
        self.widths = (32, 64, 32, 64) + (8, 16) * (Feature.NARROW in features)
        self.names = 0

    def name(self, letter: str) -> str:
        self.names += 1
        return f"{letter}{self.names}"

    def sometimes(self, feature: Feature, one_in: int) -> bool:
        return feature in self.features and self.rng.randrange(one_in) == one_in - 1

    def type(self, may_be_128: bool = False) -> Int:
        wide = may_be_128 and self.sometimes(Feature.INT128, 6)
        return self.type_of(128 if wide else self.rng.choice(self.widths))

    def type_of(self, bits: int) -> Int:
        return (SIGNED if self.sometimes(Feature.SIGNED, 3) else UNSIGNED)[bits]

    def integer(self, kind: Int) -> int:
        return draw_integer(self.rng, kind, self.sometimes(Feature.LARGE_IMMEDIATES, 2))

    def layout(self) -> Layout:
        """A scalar, an array or a struct, of at most 64 bytes."""
        shape = self.rng.randrange(4)
        if shape == 3:
            return self.struct(self.rng.randint(2, 4), (0,), self.sometimes(Feature.PACKED, 2))
        kind, length = self.type(), shape and self.rng.choice((2, 4, 8))
        return Layout("", (Field("value", kind, 0, length),), kind.size * (length or 1), kind.size)

    def struct(self, members: int, lengths: tuple[int, ...], packed: bool = False) -> Layout:
        kinds = [self.type() for _ in range(members)]
        align = 1 if packed else max(kind.size for kind in kinds)
        fields: list[Field] = []
        offset = 0

        def fill_to(multiple: int) -> int:
            """Padding would hold unspecified bytes, so members take its place."""
            end = offset
            while end % multiple:
                kind = self.type_of(8 * (end & -end))
                fields.append(Field(f"m{len(fields)}", kind, end))
                end += kind.size
            return end

        for kind in kinds:
            offset = fill_to(1 if packed else kind.size)
            length = self.rng.choice(lengths)
            if not length and not packed and self.sometimes(Feature.BITFIELDS, 2):
                fields += self._bitfields(kind, offset, len(fields))
            else:
                fields.append(Field(f"m{len(fields)}", kind, offset, length))
            offset += kind.size * (length or 1)
        size = fill_to(align)
        return Layout(self.name(f"{self.prefix}_t"), tuple(fields), size, align, packed)

    def _bitfields(self, kind: Int, offset: int, first: int) -> list[Field]:
        cuts = sorted({self.rng.randrange(1, kind.bits) for _ in range(3)})
        return [
            Field(f"m{first + index}", kind, offset, 0, end - start, start)
            for index, (start, end) in enumerate(zip([0, *cuts], [*cuts, kind.bits], strict=True))
        ]

    def object(self, name: str, layout: Layout, storage: Storage) -> Object:
        if self.rng.randrange(4) < (3 if storage is Storage.LOCAL else 1):
            return Object(name, layout, storage)
        initial = tuple(
            tuple(self.integer(value_type(field)) for _ in range(field.length or 1))
            for field in layout.fields
        )
        return Object(name, layout, storage, initial)

    def globals(self, record: Layout) -> list[Object]:
        """One that is a `record` can be copied to and from what the pointers point to."""
        found = [
            self.object(
                self.name(f"{self.prefix}_g"),
                record if self.sometimes(Feature.COPIES, 4) else self.layout(),
                self.rng.choice(storages),
            )
            for feature, storages in _STORAGES.items()
            if feature in self.features
            for _ in range(self.rng.randrange(3))
        ]
        if self.sometimes(Feature.FAR_FIELDS, 3):
            found.append(Object(self.name(f"{self.prefix}_g"), self._far(), Storage.GLOBAL))
        if self.sometimes(Feature.FOLDED_LOADS, 2):
            found.append(self._constant_struct())
        return found

    def _constant_struct(self) -> Object:
        """Its members are often narrow and negative, whatever the other features are."""
        layout = self.struct(self.rng.randint(2, 4), (0, 0, 2))
        fields = tuple(
            field._replace(type=SIGNED[field.type.bits]) if self.rng.randrange(2) else field
            for field in layout.fields
            if not field.bits
        )
        if len(fields) == len(layout.fields):
            layout = layout._replace(fields=fields)
        initial = tuple(
            tuple(draw_integer(self.rng, value_type(field)) for _ in range(field.length or 1))
            for field in layout.fields
        )
        storages = (Storage.CONSTANT, Storage.WEAK_CONSTANT, Storage.WEAK_CONSTANT)
        return Object(self.name(f"{self.prefix}_g"), layout, self.rng.choice(storages), initial)

    def _far(self) -> Layout:
        """The last words of `gap`, and all that follows, lie past what an access can hold."""
        near = self.struct(self.rng.randint(1, 3), (0, 0, 4))
        start = -(-near.size // 8) * 8
        gap = Field("gap", UNSIGNED[64], start, _OFFSET_LIMIT // 8)
        far = [
            field._replace(name=f"far_{field.name}", offset=field.offset + start + _OFFSET_LIMIT)
            for field in near.fields
        ]
        return Layout(near.tag, (*near.fields, gap, *far), 2 * start + _OFFSET_LIMIT, 8)


def value_type(field: Field) -> Int:
    """The type whose values the field can hold."""
    return Int(field.bits, field.type.signed) if field.bits else field.type
