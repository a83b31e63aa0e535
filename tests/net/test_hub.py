"""`model_file`, against a server that answers as the Hugging Face hub does."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gradine.hub import model_file

COMMIT, LATER = "a" * 40, "b" * 40
WEIGHTS = bytes(range(256)) * 400
HASH = hashlib.sha256(WEIGHTS).hexdigest()


def publish(server, file, reply, revisions=("main", COMMIT), commit=COMMIT):
    reply.headers["X-Repo-Commit"] = commit
    for revision in revisions:
        server.serve(f"/owner/name/resolve/{revision}/{file}", reply)


@pytest.fixture
def store(server, start_server):
    """The other host, where the model's weights are."""
    store = start_server()
    linked = {"Location": store.serve("/blob", WEIGHTS), "X-Linked-Etag": f'"{HASH}"', "X-Linked-Size": len(WEIGHTS)}
    publish(server, "model.bin", server.Reply(b"moved", 302, linked))
    publish(server, "config.json", server.Reply(b"{}", headers={"ETag": 'W/"c0ffee"'}))
    server.otherwise = server.Reply(status=404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
    return store


@pytest.fixture
def cached(tmp_path):
    return tmp_path / "cache/huggingface/hub/models--owner--name"


def test_files_lie_in_the_standard_layout_and_are_asked_for_once(server, store, cached):
    found = [model_file("owner/name", file) for file in ("absent.json", "config.json", "model.bin")]
    assert found == [None, cached / "snapshots" / COMMIT / "config.json", cached / "snapshots" / COMMIT / "model.bin"]
    assert [os.readlink(path) for path in found[1:]] == ["../../blobs/c0ffee", f"../../blobs/{HASH}"]
    assert found[2].read_bytes() == WEIGHTS and (cached / "refs/main").read_text() == COMMIT
    assert (cached / ".no_exist" / COMMIT / "absent.json").exists()
    server.requests.clear()
    for name in ("owner/name", f"owner/name@{COMMIT}"):
        assert [model_file(name, file) for file in ("absent.json", "config.json", "model.bin")] == found
    assert server.requests == []


def test_a_404_that_gives_no_reason_is_believed_only_for_a_while(server, store, cached):
    model_file("owner/name", "config.json")
    server.otherwise = server.Reply(status=404)
    assert model_file("owner/name", "late.json") is None
    publish(server, "late.json", server.Reply(b"[]", headers={"ETag": "beef"}))
    assert model_file("owner/name", "late.json") is None and not (cached / ".no_exist").exists()
    os.utime(cached / ".not_found" / COMMIT / "late.json", (0, 0))
    assert model_file("owner/name", "late.json").read_bytes() == b"[]"


def test_a_small_file_behind_a_relative_redirect(server, cached):
    server.serve("/api/moved", server.Reply(b"text", headers={"ETag": '"other"'}))
    publish(server, "a%20b/c.txt", server.Reply(b"-", 307, {"Location": "/api/moved", "X-Linked-Etag": '"beef"'}))
    assert model_file("owner/name", "a b/c.txt").read_bytes() == b"text" == (cached / "blobs/beef").read_bytes()


def test_a_model_is_never_a_mixture_of_two_commits(server, store):
    model_file("owner/name", "config.json")
    publish(server, "model.bin", server.Reply(b"later", headers={"ETag": "e"}), ["main", "refs%2Fpr%2F1", LATER], LATER)
    assert model_file("owner/name", "model.bin").read_bytes() == WEIGHTS
    assert model_file("owner/name@refs/pr/1", "model.bin").read_bytes() == b"later"


@pytest.mark.parametrize(("variable", "inside"), [("HF_HOME", "hub"), ("HF_HUB_CACHE", "")])
def test_variables_move_the_cache(store, tmp_path, monkeypatch, variable, inside):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(variable, "~/moved")
    assert model_file("owner/name", "config.json").parents[3] == tmp_path / "moved" / inside


def test_the_token_goes_to_the_hub_alone(server, store, cached, monkeypatch):
    cached.parents[1].mkdir(parents=True)
    (cached.parents[1] / "token").write_text("from-file\n")
    model_file("owner/name", "config.json")
    monkeypatch.setenv("HF_TOKEN", "from-variable")
    model_file("owner/name", "model.bin")
    assert server.sent("Authorization") == ["Bearer from-file", "Bearer from-variable"]
    assert store.sent("Authorization") == [None]


def test_offline_only_the_cache_is_used(server, store, monkeypatch):
    path = model_file("owner/name", "config.json")
    server.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "True")
    assert model_file("owner/name", "config.json") == path and model_file("owner/name", "optional.json") is None
    with pytest.raises(FileNotFoundError, match="owner/other: it is not in the cache, .* HF_HUB_OFFLINE is set"):
        model_file("owner/other", "config.json")
    assert server.requests == []


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [
        (401, {"X-Error-Code": "RepoNotFound"}, "owner/name: it is neither a folder nor a public model.*set HF_TOKEN"),
        (401, {"X-Error-Code": "GatedRepo"}, "owner/name: it is gated"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "owner/name: it has no revision 'main'"),
        (503, {"Retry-After": 0}, "HTTP 503; a folder"),
        (200, {}, "not from a Hugging Face hub"),
        (200, {"X-Repo-Commit": COMMIT, "ETag": "../../outside"}, "not from a Hugging Face hub"),
    ],
)
def test_a_refusal_says_what_to_do(server, status, headers, message):
    server.otherwise = server.Reply(status=status, headers=headers)
    with pytest.raises(OSError, match=message):
        model_file("owner/name", "config.json")


@pytest.mark.parametrize(
    ("body", "message"), [(WEIGHTS[::-1], "its sha256 is"), (b"<html>", "should have 102400 bytes")]
)
def test_wrong_bytes_never_reach_the_cache(store, cached, body, message):
    store.serve("/blob", body)
    with pytest.raises((OSError, ValueError), match=message):
        model_file("owner/name", "model.bin")
    assert os.listdir(cached / "blobs") == []


@pytest.mark.parametrize(
    ("kept", "ranges"),
    [(WEIGHTS[:999], ["bytes=999-"]), (b"x" * 999, ["bytes=999-", None]), (WEIGHTS, []), (WEIGHTS * 2, [None])],
    ids=["part", "damaged", "whole", "too long"],
)
def test_what_an_earlier_run_left_is_used_if_it_is_sound(store, cached, kept, ranges):
    (cached / "blobs").mkdir(parents=True)
    (cached / "blobs" / f"{HASH}.incomplete").write_bytes(kept)
    assert model_file("owner/name", "model.bin").read_bytes() == WEIGHTS and store.sent("Range") == ranges


def test_a_damaged_cache_is_mended(store, cached):
    path = model_file("owner/name", "model.bin")
    (cached / "blobs" / HASH).unlink()
    (cached / "refs/main").write_text("garbled")
    assert model_file("owner/name", "model.bin") == path and path.read_bytes() == WEIGHTS


def test_processes_share_one_download(store):
    # The dropped connection keeps the first process busy while the others arrive.
    store.serve("/blob", store.Reply(WEIGHTS, stop_at=60_000))
    program = "import gradine; print(gradine.hub.model_file('owner/name', 'model.bin').stat().st_size)"
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(3)]
    assert [int(process.communicate()[0]) for process in processes] == [len(WEIGHTS)] * 3
    assert store.sent("Range") == [None, "bytes=60000-"]


def test_threads_share_one_download(store):
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(model_file, ["owner/name"] * 4, ["model.bin"] * 4))
    assert path.read_bytes() == WEIGHTS and len(store.requests) == 1


def test_a_folder_or_what_looks_like_one_causes_no_request(server):
    Path("runs/first").mkdir(parents=True)
    Path("runs/first/config.json").touch()
    Path("runs/first/broken").symlink_to("nowhere")
    assert model_file(Path("runs/first"), "config.json") == Path("runs/first/config.json")
    assert model_file("runs/first/", "model.bin") is None
    for absent in ("./model", "runs/second", "a/b/c", "model.gguf", "my model", "name/", os.path.abspath("model")):
        with pytest.raises(FileNotFoundError, match=f"{absent}: .*o such file"):
            model_file(absent, "config.json")
    with pytest.raises(NotADirectoryError, match="it is a file"):
        model_file("runs/first/config.json", "config.json")
    with pytest.raises(FileNotFoundError, match="link to a file that is missing"):
        model_file("runs/first", "broken")
    with pytest.raises(ValueError, match="not the name of a file inside a model"):
        model_file("owner/name", "../config.json")
    assert server.requests == []
