from tools.fuzz.__main__ import main
from tools.fuzz.cases import check
from tools.fuzz.generator import generate
from tools.fuzz.shrink import shrink


def test_a_quick_run_finds_no_fault(tmp_path, capsys):
    assert main(["--count", "30", "--state", str(tmp_path)]) == 0
    assert capsys.readouterr().out == "30 cases: 30 passed\n"


def test_a_seed_names_one_program():
    assert generate(5).source() == generate(5).source() != generate(6).source()


def test_shrinking_keeps_the_culprit_and_a_program_that_runs():
    def has_product(program):
        return "dot_general" in program.source()

    def length(program):
        return len(list(program.main.all_steps()))

    program = next(p for p in map(generate, range(100)) if has_product(p) and length(p) > 15)
    shrunk = shrink(program, has_product)
    assert has_product(shrunk)
    assert length(shrunk) <= 5
    assert check(shrunk.source()).passed
