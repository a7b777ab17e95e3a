from tests.python.processes import run_script

SCRIPT = """
x = np.arange(64, dtype=np.float32)
sine, ordered = jnp.sin, lambda x: jnp.sort(-x)
"""
BOTH = SCRIPT + "assert jax.jit(lambda x: (sine(x), ordered(x[:9])))(x)[1].tolist()[0] == -8"


def binaries(folder):
    return {path: path.stat().st_ino for path in folder.glob("kernels-*/*.bin")}


def test_kernels_are_found_on_disk_and_damaged_ones_rebuilt(tmp_path):
    run_script(BOTH, JAXE_CACHE_DIR=tmp_path)
    first = binaries(tmp_path)
    assert len(first) == 1

    run_script(SCRIPT + "assert jax.jit(sine)(x).tolist()[0] == 0", JAXE_CACHE_DIR=tmp_path)
    assert binaries(tmp_path) == first

    (path,) = first
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    run_script(BOTH, JAXE_CACHE_DIR=tmp_path)
    assert binaries(tmp_path) != first


def test_an_empty_setting_turns_the_cache_off(tmp_path):
    run_script(BOTH, JAXE_CACHE_DIR="", XDG_CACHE_HOME=tmp_path)
    assert not list(tmp_path.iterdir())
