"""The public names and signatures are those of api.txt.

Lines may be added, and a line may gain an argument with a default, at its end or among its keywords.
No line may change otherwise, or go. Running this file prints the present lines.
"""

import dataclasses
import enum
import inspect
from pathlib import Path

import kjt

RECORD = Path(__file__).with_name("api.txt")
PROTOCOLS = {
    f"__{name}__" for name in ("arrow_c_array", "enter", "eq", "exit", "getitem", "iter", "len", "next")
}


def signature(function):
    """Without types, which may grow wider."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def members(name, example):
    """Of a class, or of an instance if its attributes count too."""
    cls = example if inspect.isclass(example) else type(example)
    fields = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for member in sorted({*dir(example), *fields}):
        found = getattr(cls, member, None)
        if member in PROTOCOLS and inspect.isfunction(found):
            yield f"{name}.{member}"
        elif not member.startswith("_") or member == "__call__":
            static = inspect.ismethod(found) * "  # of the class"
            yield f"{name}.{member}{signature(found) if inspect.isroutine(found) else ''}{static}"


def describe(package):
    ebc = package.EmbeddingBagCollection([package.EmbeddingBagConfig(1, 1, "t")])
    examples = {"EmbeddingBagCollection": ebc, "EmbeddingCollection": package.EmbeddingCollection([])}
    for name in package.__all__:
        found = getattr(package, name)
        if inspect.ismodule(found):
            yield from (f"{name}.{each}{signature(getattr(found, each))}" for each in found.__all__)
        elif inspect.isclass(found) and issubclass(found, Exception):
            yield f"{name}({found.__base__.__name__})"
        elif isinstance(found, enum.EnumType):
            yield from (f"{name}.{each.name} = {each.value!r}" for each in found)
        else:
            if name not in ("Rows", "Snapshot"):  # only a Reader or a LiveModel makes them
                yield name + signature(found.__init__ if inspect.isclass(found) else found)
            if inspect.isclass(found):
                yield from members(name, examples.get(name, found))
    yield from members("Optimizer.settings", package.Optimizer(ebc).settings)
    yield from members("Reader.counts", package.Reader({"features": [{"name": "t"}]}, b"t\n1\n").counts)
    encoder = package.Encoder({"features": [{"name": "t"}]})
    yield from (f"Encoder.{name}" for name in vars(encoder) if not name.startswith("_"))
    yield from (f"a proposal's {name}" for name in vars(package.propose_spec(b"t\n1\n2\n")))
    growing = package.EmbeddingCollection(
        [package.EmbeddingConfig(0, 1, "t", vocabulary=package.Vocabulary())]
    )
    yield from members("a collection's vocabulary", growing.vocabulary("t"))
    for name in ("embedding_dim", "num_embeddings", "weight"):
        if hasattr(ebc.embedding_bags["t"], name):
            yield f"a table's {name}"


def test_the_api_is_as_recorded():
    assert list(describe(kjt)) == RECORD.read_text().splitlines()


def test_no_name_is_public_by_accident():
    assert {name for name in vars(kjt) if not name.startswith("_")} == set(kjt.__all__)


if __name__ == "__main__":
    print(*describe(kjt), sep="\n")
