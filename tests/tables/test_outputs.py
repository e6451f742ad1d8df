import io
import os
import stat
import threading

import numpy as np
import pytest

from jaxreg.data.tables import write_csv
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.files import replacing, require_writable

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX pipes and permissions")


def test_a_read_only_file_is_refused(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        require_writable(path)
    with pytest.raises(InputError, match="read-only"), replacing(path) as stream:
        stream.write(b"new")
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["kept"])


def test_checking_an_output_leaves_no_trace(tmp_path):
    require_writable(tmp_path / "new")
    assert not os.listdir(tmp_path)
    with pytest.raises(InputError, match="cannot write"):
        require_writable(tmp_path / "absent" / "new")


@posix
def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    require_writable(path)
    received = []
    (reader := threading.Thread(target=lambda: received.append(path.read_bytes()))).start()
    with replacing(path) as stream:
        stream.write(b"rows")
    reader.join(10)
    assert received == [b"rows"]
    assert stat.S_ISFIFO(path.stat().st_mode)


@posix
def test_a_descriptor_keeps_its_place(tmp_path):
    with open(path := tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"a")
        with replacing(f"/dev/fd/{log.fileno()}") as stream:
            stream.write(b"b")
        log.write(b"c")
    assert path.read_bytes() == b"abc"


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("kind", "cell"), [(Terminal, rb"a\x1b[2J"), (io.BytesIO, b"a\x1b[2J")])
def test_control_characters_are_spelled_out_only_for_a_terminal(kind, cell):
    write_csv(stream := kind(), ["name", "p"], [["a\x1b[2J"], np.ones(1)], header=False)
    assert stream.getvalue() == b'"' + cell + b'",1\n'
