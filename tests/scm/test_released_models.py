"""Model files that the first release saved keep their meaning, even a ``^`` that looks like a power."""

import json
from pathlib import Path

import pytest

import scm

RELEASED = Path(__file__).parents[1] / "fixtures" / "format1"
LAWS = json.loads((RELEASED / "laws.json").read_bytes())


@pytest.mark.parametrize("name", LAWS)
def test_a_released_model_file_opens_whole(name, tmp_path):
    stored, model = LAWS[name], scm.load(RELEASED / "models" / name)
    model.save(tmp_path / name)
    for each in (model, scm.load(tmp_path / name)):
        assert sorted(each.domains) == stored["variables"]
        law = each.distribution(stored["variables"])
        assert {repr(values): str(chance) for values, chance in law.items()} == stored["law"]
        assert (each.roles and [list(each.roles.x), each.roles.y, each.roles.z]) == stored["roles"]
