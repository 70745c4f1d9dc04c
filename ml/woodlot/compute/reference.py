"""Pass a named tuple between compiled functions as one pointer.

Numba passes tuples by value, at seven or more words an array. The grower's state would be hundreds of words
on every call, which is slow to run and slower to compile. A reference reads like the tuple, and loads a field
when it is used: so bind a hot loop's arrays to variables before the loop.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from woodlot.compute.machine import instruction


class Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Reference_{self.target.instance_class.__name__}", ()

    def type_of(self, field: str) -> Any:
        found = self.target[self.target.fields.index(field)]
        return Reference(found) if isinstance(found, types.BaseNamedTuple) else found


class ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


class Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, kind: Reference, field: str) -> Any:
        return kind.type_of(field) if field in kind.target.fields else None


def _read_field(context: Any, builder: Any, kind: Reference, pointer: Any, field: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(field))
    return place if isinstance(kind.type_of(field), Reference) else builder.load(place)


register_model(Reference)(ReferenceModel)
infer_getattr(Fields)
lower_getattr_generic(Reference)(_read_field)


@instruction
def by_reference(_: Any, state: Any) -> Any:
    """A reference to `state`, valid until the calling kernel returns."""
    return Reference(state)(state), lambda _, builder, __, args: cgutils.alloca_once_value(builder, args[0])
