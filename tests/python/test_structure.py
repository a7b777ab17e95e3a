"""What the tree promises: the directions of its includes, and its public names."""

import inspect
import re
import subprocess
from pathlib import Path

import jaxe
from jaxe import memory

ROOT = Path(__file__).parents[2]
API = (ROOT / "docs/api.md").read_text()


def test_a_folder_includes_only_what_it_is_built_on():
    folders, allowed = {}, {}
    for folder, uses in re.findall(
        r"(?m)^jaxe_component\(([\w/]+)(?: USES([a-z ]*))?", (ROOT / "CMakeLists.txt").read_text()
    ):
        name = folders[Path(folder)] = Path(folder).name
        allowed[name] = {name}.union(*(allowed[used] for used in uses.split()))
    assert not allowed["compiler"] & {"driver", "runtime"}
    assert "hlo" not in allowed["runtime"] | allowed["tile"]

    def component(path):
        return next(folders[folder] for folder in Path(path).parents if folder in folders)

    wrong = [
        (str(path), header)
        for path in (ROOT / "src").rglob("*.[ch]*")
        for header in re.findall(r'#include "(?!jaxe/)(.+)"', path.read_text())
        if component(header) not in allowed[component(path.relative_to(ROOT / "src"))]
    ]
    assert wrong == []


def test_the_python_api_is_what_the_docs_list():
    def described(module, name):
        value = getattr(module, name)
        if inspect.isclass(value):
            return f"{module.__name__}.{name}"
        signature = inspect.signature(value)
        plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return f"{module.__name__}.{name}{inspect.Signature(plain)}".replace(
            "<Kind.DEVICE: 2>", "Kind.DEVICE"
        )

    public = {described(module, name) for module in (jaxe, memory) for name in module.__all__}
    assert public == set(re.findall(r"`(jaxe\.[^`]+)`", API))


def test_the_c_api_is_what_the_docs_list():
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", memory.library_path()], text=True
    )
    exported = {name for name in symbols.split()[2::3] if not name.startswith("jaxe_private_")}
    assert exported == set(re.findall(r"`(jaxe_memory_\w+|GetPjrtApi)`", API))
    headers = {path.name for path in Path(jaxe.include_dir(), "jaxe").iterdir()}
    assert headers == set(re.findall(r"`jaxe/(\w+\.h)`", API))


def test_every_setting_is_documented():
    read = set(re.findall(r'"(JAXE_\w+)"', (ROOT / "src/base/settings.cc").read_text()))
    assert read <= set(re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/settings.md").read_text()))
