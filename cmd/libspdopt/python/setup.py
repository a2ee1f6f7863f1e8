"""Builds the Go library into the package."""

import os
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent


class BuildWithGo(build_py):
    def run(self) -> None:
        super().run()
        library = Path(HERE if self.editable_mode else self.build_lib, "spdopt", "libspdopt.so").resolve()
        flags = ["-buildmode=c-shared", "-tags=noplot", "-buildvcs=false", "-trimpath", "-ldflags=-s"]
        subprocess.run(["go", "build", *flags, "-o", library], cwd=HERE.parent, env=os.environ | {"CGO_ENABLED": "1"}, check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPython(bdist_wheel):
    """The library is called through ctypes, so one wheel serves every version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=(HERE.parents[1] / "internal/front/VERSION").read_text().strip(),
    distclass=Native,
    cmdclass={"build_py": BuildWithGo, "bdist_wheel": AnyPython},
    license_files=["LICENSE", "NOTICES"],
)
