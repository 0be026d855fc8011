"""Every public call says what its parameters are and shows an example, and every example in the package runs."""

import dataclasses
import doctest
import importlib
import inspect
import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import pytest

import fairloop
from fairloop.errors import FairloopError

SOURCE = Path(fairloop.__file__).parent
PUBLIC_MODULES = ("fairloop", "fairloop.methods.cfa", "fairloop.methods.clover", "fairloop.methods.federated")
# These examples go on from one another, and a client's need a service. The tests of `api` run them.
CHAINED = (
    "fairloop.api.campaign",
    "fairloop.api.client",
    "fairloop.api.results",
    "fairloop.api.service",
    "fairloop.api.transport",
    "fairloop.batch",
)
WITH_EXAMPLES = [
    name
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text()
    and (name := ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)) not in CHAINED
]
PUBLIC = [(module, name) for module in PUBLIC_MODULES for name in importlib.import_module(module).__all__]
ONLY_RETURNED = ("Settings", "Study")  # the calls that take or give them have the examples


def unless_torch_is_missing(load, *arguments):
    try:
        return load(*arguments)
    except FairloopError:
        pytest.importorskip("torch")
        raise


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    module = unless_torch_is_missing(importlib.import_module, name)
    runner, report = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), []
    for number, examples in enumerate(doctest.DocTestFinder().find(module, extraglobs={"fairloop": fairloop})):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        if "PyTorch" not in examples.docstring or find_spec("torch"):
            runner.run(examples, out=report.append)
    assert not runner.failures, "".join(report)


def omissions(name, call, class_example=""):
    """What the call's docstring lacks. A method may rely on its class's example, if that uses it."""
    text = inspect.getdoc(call) or ""
    found = [] if text else [f"{name}: no docstring"]
    if ">>> " not in text and not re.search(rf"\.{name.split('.')[-1]}\b", class_example):
        found.append(f"{name}: no example")
    if inspect.isclass(call):
        text += "\n" + (inspect.getdoc(call.__init__) or "")
    parameters = {} if dataclasses.is_dataclass(call) else inspect.signature(call).parameters  # not made by hand
    named = [each.name for each in parameters.values() if each.kind != each.VAR_KEYWORD]
    unexplained = [each for each in named if each not in ("self", "cls") and not explains(text, each)]
    return found + [f"{name}: `{each}` is not explained" for each in unexplained]


def explains(text, parameter):
    return re.search(rf"^\s+(\w+, )*\**{parameter}\b[\w, ]*( \(.*\))?:", text, re.MULTILINE)


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_a_public_call_has_its_parameters_and_an_example(module, name):
    public = unless_torch_is_missing(getattr, importlib.import_module(module), name)
    if name in ONLY_RETURNED or not callable(public) or (inspect.isclass(public) and issubclass(public, Exception)):
        assert public.__doc__
        return
    found = omissions(name, public)
    if inspect.isclass(public):
        example = "\n".join(line for line in inspect.getdoc(public).splitlines() if re.match(r"\s*(>>>|\.\.\.)", line))
        for member in [member for member in dir(public) if not member.startswith("_")]:
            call = getattr(public, member)
            own = getattr(call, "__module__", "").startswith("fairloop")
            if isinstance(call, property | cached_property):
                found += [] if inspect.getdoc(call) else [f"{name}.{member}: no docstring"]
            elif (
                inspect.isroutine(call) and own and "@private" not in (call.__doc__ or "")
            ):  # hidden from the reference
                found += omissions(f"{name}.{member}", call, example)
    assert not found, "\n".join(found)
