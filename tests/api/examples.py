"""Runs the examples in the docstrings of `Campaign`, `Client` and `Batch`, each after its class's own example."""

import doctest
import inspect


def public_calls(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


def run_example(documented, names):
    """`names` are those that the example may use, and gain those that it makes."""
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), {}, str(documented), None, 0)
    assert example.examples, f"{documented} has no example"
    example.globs, output = names, []
    assert not doctest.DocTestRunner().run(example, out=output.append, clear_globs=False).failed, "".join(output)
    return names


def check_call(cls, name):
    call = getattr(cls, name)
    if callable(call):
        for parameter in inspect.signature(call).parameters.values():
            assert (
                parameter.name == "self"
                or parameter.kind is parameter.VAR_KEYWORD
                or f"    {parameter.name}: " in inspect.getdoc(call)
            ), parameter
    run_example(call, run_example(cls, {}))
