"""Builds the Go library into the package, and puts its source into an sdist."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent

# The root of the Go module: a folder of the sdist, or else the checkout that this file is in.
IN_SDIST = "go"
MODULE = HERE / IN_SDIST if (HERE / IN_SDIST).is_dir() else HERE.parents[2]


def go(command: str, *flags: str | Path, **variables: str) -> str:
    """Runs a command of Go's on the library's package, and returns what it prints."""
    if shutil.which("go") is None:
        raise SystemExit("spdopt is built from Go, and there is no go on the PATH; see https://go.dev/doc/install")

    words = ["go", command, "-tags=noplot", "-buildvcs=false", *flags, "./cmd/libspdopt"]
    environment = os.environ | {"CGO_ENABLED": "1"} | variables
    return subprocess.run(words, cwd=MODULE, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def go_sources() -> list[Path]:
    """The module's files that the library is built from, on any platform."""
    kinds = "GoFiles,CgoFiles,HFiles,SFiles,EmbedFiles,IgnoredGoFiles,IgnoredOtherFiles"

    # Linux links the most packages. Their files for other platforms are the ignored ones.
    listing = go("list", "-deps", f"-json=Dir,Module,{kinds}", GOOS="linux", GOARCH="amd64")
    packages = json.loads("[" + listing.replace("}\n{", "},{") + "]")

    files = [MODULE / "go.mod", MODULE / "go.sum"]
    for package in packages:
        if package.get("Module", {}).get("Main"):
            files += [Path(package["Dir"], name) for kind in kinds.split(",") for name in package.get(kind, [])]
    return [file for file in files if not file.name.endswith("_test.go")]


class SourceWithGo(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)

        for file in go_sources():
            copy = Path(base_dir, IN_SDIST, file.relative_to(MODULE))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


class BuildWithGo(build_py):
    def run(self) -> None:
        super().run()

        library = Path(HERE if self.editable_mode else self.build_lib, "spdopt", "libspdopt.so").resolve()
        go("build", "-buildmode=c-shared", "-trimpath", "-ldflags=-s", "-o", library)
        library.with_suffix(".h").unlink(missing_ok=True)


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPython(bdist_wheel):
    """The library is called through ctypes, so one wheel serves every version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=(MODULE / "cmd/internal/front/VERSION").read_text().strip(),
    distclass=Native,
    cmdclass={"sdist": SourceWithGo, "build_py": BuildWithGo, "bdist_wheel": AnyPython},
    license_files=["LICENSE", "NOTICES"],
)
