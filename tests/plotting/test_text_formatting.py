from dcm.plotting.text_formatting import format_text


def test_unsafe_characters_are_replaced():
    assert format_text("a\0\ud800\u202eb") == "a\ufffd\ufffd\ufffdb"


def test_long_text_is_truncated():
    assert format_text("x" * 50, max_length=5) == "xxxx…"
