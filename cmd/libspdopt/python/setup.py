"""Builds the Go library into the package."""

import os
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithGo(build_py):
    def run(self) -> None:
        super().run()
        library = Path(self.build_lib, "spdopt", "libspdopt.so").resolve()
        command = ["go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s", "-o", library]
        subprocess.run(command, cwd=Path(__file__).resolve().parents[1], env=os.environ | {"CGO_ENABLED": "1"}, check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPython(bdist_wheel):
    """The library is called through ctypes, so one wheel serves every version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(distclass=Native, cmdclass={"build_py": BuildWithGo, "bdist_wheel": AnyPython}, license_files=["LICENSE"])
