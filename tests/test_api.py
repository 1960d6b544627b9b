from pathlib import Path

import leanhmm as lh


def test_every_public_name_imports_and_is_in_the_index():
    index = (Path(__file__).parent.parent / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in lh.__all__ if f"`{name}`" not in index or not getattr(lh, name).__doc__] == []
