import subprocess
import sys
import zipfile

import pytest

from conftest import ROOT


@pytest.mark.slow
def test_a_wheel_built_from_the_source_package_has_every_file(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    shipped = set(zipfile.ZipFile(wheel).namelist())
    wanted = {
        path.relative_to(package.parent).as_posix()
        for package in (ROOT / "core/smartsight", ROOT / "smartsight_integrations")
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert (
        {"smartsight/py.typed", "smartsight/confidence/profiles/general.json"} <= wanted <= shipped
    )
    assert any(name.endswith("/LICENSE") for name in shipped)
