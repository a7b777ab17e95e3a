import pytest

import demo


@pytest.mark.parametrize("options", [[], ["--dtype", "bfloat16"]])
def test_it_learns_a_text_shorter_than_its_context(tmp_path, capsys, monkeypatch, options):
    monkeypatch.setattr(demo, "TIMED_STEPS", 1)
    (tmp_path / "text").write_text("abcdé ", "utf-16")
    demo.main([str(tmp_path / "text"), "--steps", "25", "--length", "90", *options])
    output = capsys.readouterr().out
    assert f"A sample:\n{'abcdé ' * 15}\n" in output
    assert "ms on oneapi" in output
    assert "ms on XLA:CPU" in output


def test_the_rarest_characters_are_left_out(monkeypatch):
    monkeypatch.setattr(demo, "MAX_ALPHABET", 2)
    alphabet, tokens = demo.tokenize("banana")
    assert "".join(alphabet[token] for token in tokens) == "anana"


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "missing: No such file"), (".", "Is a directory"), ("empty", "empty is empty")],
)
def test_an_unusable_text_is_named(tmp_path, name, message):
    (tmp_path / "empty").touch()
    with pytest.raises(SystemExit, match=message):
        demo.main([str(tmp_path / name)])
