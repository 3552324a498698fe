"""A Pico's littlefs under unix MicroPython, with a journal from which any power cut is replayed."""

import struct
from pathlib import PurePosixPath

from littlefs import LittleFS, UserContext

BLOCK = 4096
_ERASE = 0xFFFF

# Mounts flash.img, from the folder above, as the working directory. It then runs main.py if asked.
_BOOT = f"""\
import os, struct, sys, vfs

class Flash:
    image, journal = open("../flash.img", "r+b"), open("../journal", "ab")
    def readblocks(self, block, buffer, offset=0):
        self.image.seek(block * {BLOCK} + offset)
        self.image.readinto(buffer)
    def writeblocks(self, block, data, offset=0):
        self.journal.write(struct.pack("<IH", block * {BLOCK} + offset, len(data)) + data)
        self.image.seek(block * {BLOCK} + offset)
        self.image.write(data)
    def ioctl(self, operation, block):
        if operation == 6:
            self.journal.write(struct.pack("<IH", block * {BLOCK}, {_ERASE}))
            self.image.seek(block * {BLOCK})
            self.image.write(b"\\xff" * {BLOCK})
        return {{4: self.image.seek(0, 2) // {BLOCK}, 5: {BLOCK}}}.get(operation, 0)

vfs.mount(vfs.VfsLfs2(Flash(), progsize=256), "/littlefs")
os.chdir("/littlefs")
sys.path[0] = ""
if "main.py" in sys.argv and "main.py" in os.listdir():
    exec(open("main.py").read())
"""


class JournaledFlash:
    """Run MicroPython in `cwd` on the script `boot`, with the argument main.py to serve."""

    def __init__(self, folder, files, blocks=128):
        self._image, self._journal = folder / "flash.img", folder / "journal"
        self.cwd, self.boot = folder / "flash", str(folder / "boot.py")
        self.cwd.mkdir(exist_ok=True)
        (folder / "boot.py").write_text(_BOOT)
        image = bytearray(b"\xff" * BLOCK * blocks)
        _littlefs(image).format()
        self._image.write_bytes(image)
        self.add(files)

    def add(self, files):
        """Write files while no MicroPython is using the flash, and restart the journal."""
        image = bytearray(self._image.read_bytes())
        filesystem = _mounted(image)
        for path, data in files.items():
            if "/" in path:
                filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
            with filesystem.open(path, "wb") as file:
                file.write(data)
        self._image.write_bytes(image)
        self._journal.write_bytes(b"")
        self._start = bytes(image)

    def fill(self, leaving_blocks):
        filesystem = _mounted(bytearray(self._image.read_bytes()))
        free = filesystem.block_count - filesystem.used_block_count - leaving_blocks
        self.add({"filler": bytes(free * (BLOCK - 16))})

    def files(self):
        return _files_in(bytearray(self._image.read_bytes()))

    def operations(self):
        """The address of each, and the data programmed or None for an erase."""
        journal, at = self._journal.read_bytes(), 0
        while at < len(journal):
            address, size = struct.unpack_from("<IH", journal, at)
            data = None if size == _ERASE else journal[at + 6 : at + 6 + size]
            at += 6 + len(data or b"")
            yield address, data

    def after_every_cut(self):
        """The files found after a cut in the middle, and at the end, of each operation."""
        image = bytearray(self._start)
        for address, data in self.operations():
            data = data or b"\xff" * BLOCK
            for size in (len(data) // 2, len(data)):
                image[address : address + size] = data[:size]
                yield _files_in(bytearray(image))


def _littlefs(image):
    sizes = {"block_size": BLOCK, "block_count": len(image) // BLOCK, "prog_size": 256}
    return LittleFS(UserContext(buffer=image), mount=False, cache_size=BLOCK, **sizes)


def _mounted(image):
    filesystem = _littlefs(image)
    filesystem.mount()  # a board would format a filesystem that fails here
    return filesystem


def _files_in(image):
    filesystem, files = _mounted(image), {}
    for folder, _, names in filesystem.walk("/"):
        for path in (PurePosixPath(folder, name) for name in names):
            with filesystem.open(str(path), "rb") as file:
                files[str(path).lstrip("/")] = file.read()
    return files
