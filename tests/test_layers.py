"""Imports point one way, and the public names are documented."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import pm_multihyp

ROOT = Path(pm_multihyp.__file__).parent
LAYERS = [
    "internals",
    "kernel",
    "likelihoods",
    "data",
    "distributions",
    "terms",
    "inference",
    "model",
    "results",
    "files",
    "fitting",
    "own",
    "gp",
    "covariance",
    "decisions",
    "studies",
    "paper",
]
ALSO_UNKNOWN = {
    "kernel": {"pymc", "pytensor"},
    "decisions": {"fitting", "gp", "inference"},
    "inference": {"data"},
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_below(layer):
    forbidden = {*LAYERS[LAYERS.index(layer) + 1 :], *ALSO_UNKNOWN.get(layer, ())}
    for path in (ROOT / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                for name in (f"{module}.{a.name}" if module else a.name for a in node.names):
                    assert name.removeprefix("pm_multihyp.").split(".")[0] not in forbidden, path


def test_other_libraries_internals_are_used_in_one_folder():
    private = re.compile(r"llvmlite|numba\.core|objmode|pytensor\.link|jit_fn|\bintrinsic\b")
    users = {
        path.parent.name for path in ROOT.rglob("*.py") if private.search(path.read_text("utf-8"))
    }
    assert users == {"internals"}


def test_every_public_name_has_an_example():
    public = {name: getattr(pm_multihyp, name) for name in pm_multihyp.__all__}
    for name, module in list(public.items()):
        if inspect.ismodule(module):
            public |= {f"{name}.{own}": getattr(module, own) for own in module.__all__}
    lacking = {name for name, own in public.items() if callable(own) and ">>>" not in own.__doc__}
    assert not lacking


def test_a_fits_signatures_can_be_inspected():
    """Annotations that name a module which is imported late must stay text."""
    methods = dict(inspect.getmembers(pm_multihyp.Fit, inspect.isfunction))
    signatures = {name: inspect.signature(own) for name, own in methods.items()}
    assert list(signatures["plot"].parameters) == ["self", "prob", "ax"]
