from tests.python.processes import run_script

SCRIPT = r"""
name = '../../escaped */ "; }\n#error \\ \u00e9'
def function(x):
    with jax.named_scope(name):
        return jax.lax.fori_loop(0, 3, lambda _, x: x * 2, x)
function.__name__ = name
function.__code__ = function.__code__.replace(co_filename=name, co_name=name)
assert jax.jit(function)(np.arange(3)).tolist() == [0, 8, 16]
"""


def test_names_from_the_program_reach_neither_kernels_nor_paths(tmp_path):
    dumps = tmp_path / "a/b/dumps"
    run_script(SCRIPT, JAXE_DUMP_DIR=dumps)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.parents[1] == dumps for path in files)
    kernels = [path.read_text() for path in files if path.suffix == ".cl"]
    assert kernels
    assert not any("escaped" in kernel for kernel in kernels)
