"""Imports a driver's modules without learning anything about the builder's disk.

Python's own importer lists folders and asks for the times and inodes of files. All of that would stay in the
interpreter's memory, and so in the driver. This one only opens files and reads them.

It runs in place of `encodings`, before any other file is imported. So it can use only what is built into Python.
"""

import posix
import sys
from _frozen_importlib import ModuleSpec, module_from_spec
from _frozen_importlib_external import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
    spec_from_file_location,
)

# What the standard library would draw or time on being imported. componentize-py seeds `random` anew in each call.
CONSTANTS = {
    "/python/random.py": (b"_inst = Random()", b"_inst = Random(0)"),
    "/python/logging/__init__.py": (b"_startTime = time.time_ns()", b"_startTime = 0"),
}


def opens(path: str, flags: int = 0) -> bool:
    try:
        posix.close(posix.open(path, posix.O_RDONLY | flags))
    except OSError:
        return False
    return True


class Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        file = posix.open(path, posix.O_RDONLY)
        try:
            data = b"".join(iter(lambda: posix.read(file, 65536), b""))
        finally:
            posix.close(file)
        return data.replace(*CONSTANTS[path]) if path in CONSTANTS else data

    def path_stats(self, path: str) -> dict[str, int]:
        """Without a time, Python neither reads nor writes `__pycache__`."""
        raise OSError


LOADERS = dict.fromkeys(EXTENSION_SUFFIXES, ExtensionFileLoader) | {".py": Loader, ".pyc": SourcelessFileLoader}


class Finder(FileFinder):
    def __init__(self, folder: str) -> None:
        if not opens(folder, posix.O_DIRECTORY):
            raise ImportError("not a folder", path=folder)
        super().__init__(folder)

    def find_spec(self, fullname: str, target: object = None) -> ModuleSpec | None:
        place = f"{self.path}/{fullname.rpartition('.')[2]}"
        for stem in (f"{place}/__init__", place):
            for suffix, loader in LOADERS.items():
                if opens(stem + suffix):
                    return spec_from_file_location(fullname, stem + suffix, loader=loader(fullname, stem + suffix))
        if not opens(place, posix.O_DIRECTORY):
            return None
        namespace_package = ModuleSpec(fullname, None)
        namespace_package.submodule_search_locations = [place]
        return namespace_package


sys.path_hooks.insert(0, Finder)
spec = PathFinder.find_spec("encodings")
assert spec and spec.loader
sys.modules["encodings"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["encodings"])
