"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import pm_multihyp

ROOT = Path(pm_multihyp.__file__).parent
LAYERS = ["kernel", "distributions", "model", "inference", "results", "fitting", "studies"]
ALSO_UNKNOWN = {"kernel": {"pymc", "pytensor"}, "inference": {"model"}, "results": {"inference"}}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_below(layer):
    forbidden = {*LAYERS[LAYERS.index(layer) + 1 :], *ALSO_UNKNOWN.get(layer, ())}
    for path in (ROOT / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                for name in (f"{module}.{a.name}" if module else a.name for a in node.names):
                    assert name.removeprefix("pm_multihyp.").split(".")[0] not in forbidden, path
