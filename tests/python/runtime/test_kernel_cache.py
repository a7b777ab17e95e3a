from concurrent.futures import ThreadPoolExecutor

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


def test_processes_share_a_cache_that_is_too_small_for_them(tmp_path):
    script = (
        SCRIPT
        + """
for _ in range(2):
    for n in range(2, 8):
        assert jax.jit(lambda x: x * n + 1)(x).tolist() == (x * n + 1).tolist()
"""
    )

    def run(_):
        run_script(script, JAXE_CACHE_DIR=tmp_path, JAXE_CACHE_LIMIT="32K")

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run, range(3)))
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("*/*.bin")) <= 32 << 10
