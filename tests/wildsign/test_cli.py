import subprocess
import sys

import pytest

from tests.support.processes import wildsign


def test_help_loads_no_heavy_library():
    code = "import sys, wildsign.cli as c; c.build_app(); print({'numpy', 'pydantic', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('borker = "x"', "did you mean `broker`?"),
        ("broker = ", "not TOML"),
        ('broker = "mqtt://127.0.0.1:1"', "`unit` is missing"),
        ('broker = "http://me:hunter2@x"\nunit = "a"', "mqtt://HOST"),
        ('broker = "127.0.0.1:1"\nunit = "a/b"', "unit"),
        ('broker = "127.0.0.1:1"\nunit = "a"\ntimezone = "Mars"', "time zone"),
        ('broker = "127.0.0.1:1"\nunit = "a"\nlatitude = 3', "go together"),
        ('broker = "127.0.0.1:1"\nunit = "a"', "is not a bundle"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(tmp_path, settings, message):
    (tmp_path / "unit.toml").write_text(f'bundle = "b"\nsource = 0\nstate = "s"\n{settings}')
    (line,) = wildsign("run", "--config", tmp_path / "unit.toml", fails=True).stderr.splitlines()
    assert message in line
    assert "hunter2" not in line
