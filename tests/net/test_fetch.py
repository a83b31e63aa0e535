"""`fetch` and `Tensor.from_url`."""

import gzip
import hashlib
import io
import os
import pty
import random
import signal
import ssl
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import pytest

from gradine import Tensor, dtypes, fetch

DATA = random.Random(0).randbytes(100_000)
TAGGED = {"ETag": '"one"'}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def start_fetching(url, **streams):
    return subprocess.Popen([sys.executable, "-c", f"import gradine; gradine.fetch({url!r})"], **streams)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_file_is_downloaded_once_and_silently(server, tmp_path, capfd):
    url = server.serve("/data.bin", DATA, b"new")
    path = fetch(url)
    assert path.read_bytes() == DATA and path.parent == tmp_path / "cache/gradine/downloads"
    assert fetch(url) == path and len(server.requests) == 1
    assert fetch(url, allow_caching=False).read_bytes() == b"new"
    assert files_in(tmp_path) == [path.name] and capfd.readouterr() == ("", "")


def test_names_and_paths(server, tmp_path):
    url, cache = server.serve("/empty", b""), tmp_path / "cache/gradine/downloads"
    assert fetch(url, "name", "inner") == cache / "inner/name" and (cache / "inner/name").read_bytes() == b""
    assert fetch(url, Path("here")) == Path("here") and (tmp_path / "here").exists()
    assert fetch(url, "deep/er") == Path("deep/er") and (tmp_path / "deep/er").exists()
    assert fetch("./local") == Path("local")
    with pytest.raises(ValueError, match="only for downloads"):
        fetch("./local", sha256="0" * 64)
    with pytest.raises(ValueError, match="not a name inside the cache"):
        fetch(url, subdir="..")
    with pytest.raises(NotADirectoryError, match="here/x.lock: cannot create it"):
        fetch(url, "here/x")


def test_an_archive_is_unpacked_again_when_it_has_been_replaced(server):
    def archive(text):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as members:
            member = tarfile.TarInfo("a")
            member.size = len(text)
            members.addfile(member, io.BytesIO(text))
        return data.getvalue()

    url = server.serve("/a.tar", *map(archive, (b"0", b"1", b"2")))
    assert (fetch(url, extract=True) / "a").read_bytes() == b"0"
    for _ in range(2):
        fetch(url, allow_caching=False)
    assert (fetch(url, extract=True) / "a").read_bytes() == b"2"


def test_from_url_maps_the_unpacked_file(server):
    url = server.serve("/numbers.gz", gzip.compress(b"\1\0\2\0") + gzip.compress(b"\3\0"))
    tensor = Tensor.from_url(url, gunzip=True, dtype=dtypes.int16)
    assert tensor.device.startswith("DISK:") and tensor.tolist() == [1, 2, 3]
    assert Tensor.from_url(url)[:2].tolist() == [0x1F, 0x8B]


@pytest.mark.parametrize(
    ("body", "message"), [(b"<html>Log in", "not a gzip file: it is an HTML"), (gzip.compress(DATA)[:-9], "cut short")]
)
def test_a_bad_gzip_file_is_named_and_not_kept(server, tmp_path, body, message):
    with pytest.raises(ValueError, match=f"/a.gz: .*{message}"):
        fetch(server.serve("/a.gz", body), gunzip=True)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("size", [0, 1, 55, 56, 64, 119, 100_000])
def test_a_right_hash_is_accepted(server, size):
    data = DATA[:size]
    assert fetch(server.serve("/a", data), sha256=sha256(data).upper()).read_bytes() == data
    assert fetch(server.serve("/b", gzip.compress(data)), gunzip=True, sha256=sha256(data)).read_bytes() == data


def test_a_wrong_hash_is_refused_and_a_damaged_copy_replaced(server, tmp_path):
    url = server.serve("/a", b"wrong", DATA)
    with pytest.raises(ValueError, match=f"its sha256 is {sha256(b'wrong')}, and should be {sha256(DATA)}"):
        fetch(url, sha256=sha256(DATA))
    assert files_in(tmp_path) == []
    fetch(url).write_bytes(b"damaged")
    assert fetch(url, sha256=sha256(DATA)).read_bytes() == DATA


def test_credentials_follow_a_redirect_only_on_the_same_host(server, start_server):
    other = start_server()
    server.serve("/b", server.Reply(b"moved", 302, {"Location": other.serve("/c", DATA)}))
    url = server.serve("/a", server.Reply(b"moved", 301, {"Location": "b"}))
    assert fetch(url, headers={"Authorization": "secret", "Cookie": "c", "Accept": "x"}).read_bytes() == DATA
    assert server.sent("Authorization") == ["secret", "secret"]
    assert [other.sent(name) for name in ("Authorization", "Cookie", "Accept")] == [[None], [None], ["x"]]


def test_what_cannot_be_fetched_says_why(server, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{server.url}/absent: the server answered HTTP 404"):
        fetch(server.url.replace("//", "//user:password@") + "/absent?key=secret")
    with pytest.raises(PermissionError, match="HTTP 403"):
        fetch(server.serve("/private", server.Reply(status=403)))
    assert len(server.requests) == 2
    with pytest.raises(OSError, match="redirects more than 20 times"):
        fetch(server.serve("/loop", server.Reply(status=302, headers={"Location": "/loop"})))
    with pytest.raises(OSError, match="redirects to a URL that is not http"):
        fetch(server.serve("/file", server.Reply(status=302, headers={"Location": (tmp_path / "x").as_uri()})))
    with pytest.raises(ValueError, match="'data.bin' is not an http or https URL"):
        fetch("data.bin")
    with pytest.raises(ValueError, match="line break"):
        fetch(server.url, headers={"Accept": "a\r\nb"})
    assert files_in(tmp_path) == []


def test_a_busy_server_is_asked_five_times(server):
    busy = server.Reply(b"busy", 503, {"Retry-After": 0})
    assert fetch(server.serve("/a", *[busy] * 4, DATA)).read_bytes() == DATA
    with pytest.raises(OSError, match="HTTP 503"):
        fetch(server.serve("/b", busy))
    assert len(server.requests) == 10


def test_the_waits_grow(server):
    started = time.monotonic()
    fetch(server.serve("/a", server.Reply(status=500), server.Reply(status=429), DATA))
    assert time.monotonic() - started >= 0.25 + 0.5


def test_a_dropped_download_goes_on_for_as_long_as_it_gains(server):
    url = server.serve("/a", server.Reply(DATA, headers=TAGGED, stop_at=15_000))
    assert fetch(url).read_bytes() == DATA
    assert server.sent("Range") == [None, *(f"bytes={start}-" for start in range(15_000, 100_000, 15_000))]


@pytest.mark.parametrize(
    ("first", "then"), [(TAGGED, {"headers": {"ETag": '"two"'}}), (TAGGED, {"ranges": False}), ({}, {})]
)
def test_two_versions_are_never_spliced(server, first, then):
    url = server.serve("/a", server.Reply(DATA, headers=first, stop_at=999), server.Reply(DATA[::-1], **then))
    assert fetch(url).read_bytes() == DATA[::-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_leaves_its_part_to_the_next(server, tmp_path, number):
    stalled = server.Reply(DATA, headers=TAGGED, stop_at=999, wait=threading.Event())
    url = server.serve("/a", stalled, server.Reply(DATA, headers=TAGGED))
    process = start_fetching(url, stderr=subprocess.PIPE)
    while process.poll() is None and [path.stat().st_size for path in tmp_path.rglob("*.incomplete")] != [999]:
        time.sleep(0.01)
    process.send_signal(number)
    assert (b"KeyboardInterrupt" in process.communicate()[1]) == (number == signal.SIGINT)
    stalled.wait.set()
    path = fetch(url)
    assert path.read_bytes() == DATA and server.sent("Range") == [None, "bytes=999-"]
    assert files_in(tmp_path) == [path.name]


def test_progress_is_a_bar_on_a_terminal_and_one_line_elsewhere(server, capfd):
    fetch(server.serve("/large.bin", DATA * 120))
    assert capfd.readouterr() == ("", "Downloading large.bin (12.0 MB)\n")
    screen, terminal = pty.openpty()
    assert start_fetching(server.serve("/small.bin", DATA), stderr=terminal).wait() == 0
    shown = os.read(screen, 9999).decode()
    os.close(screen), os.close(terminal)
    assert f"\rsmall.bin [{'#' * 20}] 100.0 kB of 100.0 kB" in shown and shown.endswith("\n")


def test_a_proxy_is_used_unless_the_host_is_exempt(server, start_server, monkeypatch):
    proxy, url = start_server(), server.serve("/a", b"direct")
    proxy.serve(url, b"proxied")
    monkeypatch.setenv("http_proxy", proxy.url)
    assert fetch(url).read_bytes() == b"proxied"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert fetch(url, allow_caching=False).read_bytes() == b"direct"


def test_a_certificate_must_be_trusted(start_server, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem"
    subprocess.run([*make.split(), "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    url = start_server(context).serve("/a", DATA)
    variables = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
    for variable in variables:
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(OSError, match="certificate.*SSL_CERT_FILE"):
        fetch(url)
    for variable in variables:
        with monkeypatch.context() as scope:
            scope.setenv(variable, "certificate.pem")
            assert fetch(url, variable).read_bytes() == DATA


def test_the_cache_sheds_what_was_used_longest_ago(server):
    url = server.serve("/a", b"a")
    paths = [fetch(url, "used"), fetch(url, "file", "oldest"), fetch(url, "old")]
    for days, path in zip((9, 8, 7), paths):
        os.truncate(path, 15 << 30)
        for touched in (path, path.parent):
            os.utime(touched, (time.time() - days * 86400,) * 2)
    fetch(url, "used"), fetch(url, "new")
    assert sorted(os.listdir(paths[0].parent)) == ["new", "old", "used"]


def tar(name, data):
    member, packed = tarfile.TarInfo(name), io.BytesIO()
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def test_an_archive_is_extracted_inside_its_folder(server):
    url = server.serve("/a.tgz", tar("inner/a", b"one"), tar("b", b"two"))
    folder = fetch(url, extract=True)
    assert (folder / "inner/a").read_bytes() == b"one" and fetch(url, extract=True) == folder
    assert files_in(fetch(url, extract=True, allow_caching=False)) == ["b"]
    with pytest.raises(ValueError, match="'../a' lies outside"):
        fetch(server.serve("/b.tgz", tar("../a", b"")), extract=True)
