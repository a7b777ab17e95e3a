from tools.kernel_diff import differences, launches_in


def test_a_changed_kernel_or_launch_is_reported_with_its_program(tmp_path):
    def record(name, plan):
        folder = tmp_path / name / "jit_f.0123abcd"
        folder.mkdir(parents=True)
        (folder / "plan.txt").write_text(plan)
        return {"dg2": launches_in(folder.parent)}

    before = record("before", "f {\n  k1 <4 x 256> (s0[0:4])\n  k2 <1 x 256> (s1[0:4])\n}")
    after = record("after", "f {\n  k1 <8 x 256> (s0[0:4])\n  k2 <1 x 256> (s2[0:4])\n}")
    assert differences(before, before) == []
    assert differences(before, after) == [
        "dg2: jit_f gained k1 <8 x 256>",
        "dg2: jit_f lost k1 <4 x 256>",
    ]
