"""Records whose every attribute is a constant to the compiler.

Numba compiles a function once for each distinct record that it is given. Loops over the record's
numbers are then unrolled, and branches on them vanish.
"""

from typing import Any

from numba import types
from numba.core.imputils import lower_constant, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model, typeof_impl


class Constants:
    """The base of such records. A subclass is frozen, and its attributes are whole numbers."""


class ConstantsType(types.Dummy):
    """Numba's type for one record, which it holds as ``record``."""

    def __init__(self, record: Constants) -> None:
        self.record = record
        super().__init__(repr(record))


register_model(ConstantsType)(models.OpaqueModel)
typeof_impl.register(Constants)(lambda record, context: ConstantsType(record))
lower_constant(ConstantsType)(lambda context, *_: context.get_dummy_value())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = ConstantsType

    def generic_resolve(self, kind: ConstantsType, name: str) -> Any:
        return types.intp if hasattr(kind.record, name) else None


@lower_getattr_generic(ConstantsType)
def _read(context: Any, builder: Any, kind: ConstantsType, value: Any, name: str) -> Any:
    return context.get_constant(types.intp, int(getattr(kind.record, name)))
