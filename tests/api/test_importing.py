"""What importing Protolens does to a program."""

import inspect
import subprocess
import sys
from importlib.metadata import distribution

import pytest

import protolens


def python(code, *arguments):
    command = [sys.executable, "-I", "-c", code, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_it_loads_no_other_library_and_switches_usage_reports_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = """if True:
        import os, sys
        before = set(sys.modules)
        import protolens
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(os.environ["ORT_DISABLE_TELEMETRY"], *loaded - sys.stdlib_module_names)"""
    assert python(code) == ["1", "protolens"]


def test_every_public_name_exists():
    assert all(callable(getattr(protolens, name)) for name in protolens.__all__)


@pytest.mark.parametrize(
    "imports",
    [
        "import protolens.export.precision; from protolens import export",
        "from protolens import export; import protolens.export.precision",
    ],
)
def test_export_is_a_verb_and_a_package_in_any_order(imports):
    code = "print(export is protolens.export, callable(export), export.precision.__name__)"
    assert python(f"{imports}; {code}") == ["True", "True", "protolens.export.precision"]
    assert "no_int8" in inspect.signature(protolens.export).parameters


# The converter reports usage as it is imported, so a stand-in takes its place.
STAND_IN = """if True:
    import sys, importlib.util

    class Converter:
        def find_spec(self, name, *_):
            if name == "openvino.tools.ovc":
                return importlib.util.spec_from_loader(name, self)
        def create_module(self, spec): ...
        def exec_module(self, module):
            print("loaded")
            module.convert_model = "kept"

    sys.meta_path.insert(0, Converter())
"""


@pytest.mark.parametrize(
    ("first", "expected"),
    [("import openvino", ["loaded", "used", "kept"]), ("", ["used", "loaded", "kept"])],
)
def test_openvino_s_converter_is_neither_loaded_nor_lost(first, expected, bundle_of, photo):
    code = f"""{STAND_IN}
    {first}
    import protolens
    protolens.load(sys.argv[1], engine="openvino", precision="float32").predict(sys.argv[2])
    assert "torch" not in sys.modules
    print("used")
    from openvino import convert_model
    print(convert_model)"""
    assert python(code, bundle_of("prototree"), photo) == expected


def test_only_protolens_is_installed_at_the_top():
    assert distribution("protolens").read_text("top_level.txt").split() == ["protolens"]
