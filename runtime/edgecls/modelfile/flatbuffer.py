"""Reading a TFLite file's tables. Fields are numbered as in its `schema.fbs`."""

from collections.abc import Iterator

from flatbuffers.number_types import Float32Flags, Int32Flags
from flatbuffers.table import Table

from edgecls.arrays import Floats


class Fields(Table):
    """A table's fields by number, in place of the classes that `flatc` would generate."""

    @classmethod
    def at(cls, content: bytes, pointer: int = 0) -> "Fields":
        return cls(content, Table(content, 0).Indirect(pointer))

    def scalar(self, number: int, kind: type) -> int:
        return self.GetSlot(4 + 2 * number, 0, kind)

    def table(self, number: int) -> "Fields":
        return self.at(self.Bytes, self.Pos + self._offset(number))

    def tables(self, number: int) -> Iterator["Fields"]:
        if field := self._offset(number):
            for index in range(self.VectorLen(field)):
                yield self.at(self.Bytes, self.Vector(field) + 4 * index)

    def data(self, number: int) -> bytes:
        field = self._offset(number)
        return self.String(self.Pos + field) if field else b""

    def floats(self, number: int) -> Floats:
        return self.GetVectorAsNumpy(Float32Flags, self._offset(number))

    def integers(self, number: int) -> list[int]:
        return self.GetVectorAsNumpy(Int32Flags, self._offset(number)).tolist()

    def start_of(self, number: int) -> int:
        """Where in the file a vector's first element is."""
        return self.Vector(self._offset(number))

    def _offset(self, number: int) -> int:
        return self.Offset(4 + 2 * number)
