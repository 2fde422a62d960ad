import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitsync.sources.client import GitClient
from gitsync.sources.repository import Repository
from tests.sources.helpers import commands_naming, contents, needs_proc, problem_of, script, wait_until
from tests.support.repo import GitRepo

SSH_URL = "git@127.0.0.1:origin"  # never dialled: each test stands a script in for ssh


@pytest.fixture
def use_as_ssh(tmp_path, monkeypatch):
    def use(body):
        monkeypatch.setenv("GIT_SSH_COMMAND", str(script(tmp_path / "ssh", body)))
        monkeypatch.setenv("GIT_SSH_VARIANT", "simple")

    return use


@pytest.fixture
def hung_child(tmp_path, use_as_ssh):
    """Makes ssh hang in a child that ignores SIGTERM, and names that child."""
    marker = tmp_path / "hung"
    marker.touch()
    use_as_ssh(f"trap '' TERM; tail -f {marker} & wait")
    return marker


@needs_proc
def test_hung_remote_is_cut_off_with_its_children(hung_child, cache_dir):
    problem = problem_of(Repository(SSH_URL, cache_dir, timeout=1).resolve, None)
    assert "within 0.25s" in problem.message
    assert problem.transient
    wait_until(lambda: not commands_naming(hung_child))


@needs_proc
def test_hung_fetch_blocks_no_other_repository_and_close_ends_it(hung_child, origin, repository, cache_dir):
    hung = Repository(SSH_URL, cache_dir, timeout=3600)
    with ThreadPoolExecutor(2) as pool:
        try:
            calls = [pool.submit(problem_of, hung.snapshot, digit * 40) for digit in "12"]
            wait_until(lambda: commands_naming(hung_child))
            assert contents(repository.snapshot(origin.commit({"a": "1"})).tree) == {"a": b"1"}
        finally:
            hung.close()
        assert all("closed" in call.result().message for call in calls)
    wait_until(lambda: not commands_naming(hung_child))


@needs_proc
def test_http_server_that_never_answers_is_cut_off(server, cache_dir):
    released = threading.Event()
    server.on_request = released.wait
    try:
        assert problem_of(Repository(server.url(), cache_dir, timeout=1).resolve, None).transient
        wait_until(lambda: not commands_naming(server.url()))
    finally:
        released.set()


def test_children_of_git_get_none_of_gitsyncs_secrets(cache_dir, use_as_ssh, tmp_path, monkeypatch):
    for name in ("GITSYNC_API_TOKEN", "GITSYNC_GIT_TOKEN", "GITSYNC_REPO", "SOPS_AGE_KEY"):
        monkeypatch.setenv(name, "hunter2")
    use_as_ssh(f"env > {tmp_path}/seen; exit 1")
    problem_of(Repository(SSH_URL, cache_dir).resolve, None)
    assert "PATH=" in (tmp_path / "seen").read_text()
    assert "hunter2" not in (tmp_path / "seen").read_text()


def test_every_call_after_close_fails_and_the_cache_stays(origin, repository, cache_dir, git_calls):
    sha = origin.commit({"a": b"x" * 100_000})
    tree = repository.snapshot(sha).tree
    reading = tree.read([tree.files["a"]] * 100)
    next(reading)
    repository.close()
    for call, argument in (
        (list, reading),
        (contents, tree),
        (repository.resolve, sha),
        (repository.snapshot, sha),
    ):
        assert "closed" in problem_of(call, argument).message
    git_calls.clear()
    Repository(origin.url, cache_dir).snapshot(sha)
    assert "fetch" not in git_calls


def test_users_ssh_command_is_used_and_cannot_prompt(origin, cache_dir, use_as_ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    use_as_ssh(f"""
        test "$SSH_ASKPASS_REQUIRE" = never && ! (: </dev/tty) || exit 1
        cd {tmp_path} && exec git upload-pack origin""")
    origin.commit({"a": "1"})
    repository = Repository(SSH_URL, cache_dir)
    assert contents(repository.snapshot(repository.resolve(None)).tree) == {"a": b"1"}


@pytest.mark.parametrize(
    ("complaint", "message"),
    [
        ("Host key verification failed.", "host key"),
        ("git@127.0.0.1: Permission denied (publickey).", "did not accept the SSH key"),
        ("ssh: connect to host 127.0.0.1 port 22: Connection refused", "cannot reach"),
    ],
)
def test_ssh_faults_are_explained(cache_dir, use_as_ssh, complaint, message):
    use_as_ssh(f"echo '{complaint}' >&2; exit 255")
    assert message in problem_of(Repository(SSH_URL, cache_dir).resolve, None).message


def test_flood_on_stderr_neither_stalls_nor_fills_the_message(cache_dir, use_as_ssh):
    use_as_ssh("yes noise | head -c 1000000 >&2; exit 1")
    message = problem_of(Repository(SSH_URL, cache_dir).resolve, None).message
    assert "noise" in message
    assert len(message) < 1000


def test_surroundings_of_the_process_have_no_effect(origin, repository, tmp_path, user_config, monkeypatch):
    sha = origin.commit({"a": "1"})
    other = GitRepo(tmp_path / "other")
    other.git("config", f"url.{other.url}.insteadOf", origin.url)
    script(tmp_path / "hooks/reference-transaction", f"touch {tmp_path}/hook-ran; exit 1")
    user_config.write_text(f"[core]\nhooksPath = {tmp_path}/hooks\n[init]\ntemplateDir = {tmp_path}\n")
    monkeypatch.chdir(other.path)
    for name in ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(other.path / ".git"))
    monkeypatch.setenv("GIT_NAMESPACE", "elsewhere")
    before = set(other.path.rglob("*"))

    assert repository.resolve(None) == sha
    assert contents(repository.snapshot(sha).tree) == {"a": b"1"}
    assert set(other.path.rglob("*")) == before
    assert not (tmp_path / "hook-ran").exists()


def test_deleted_working_folder_does_no_harm(origin, repository, tmp_path, monkeypatch):
    origin.commit({"a": "1"})
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert contents(repository.snapshot(repository.resolve(None)).tree) == {"a": b"1"}


def test_config_cannot_rewrite_an_address_into_a_command(repository, origin, user_config, tmp_path):
    rewrite = f'[url "ext::touch {tmp_path}/ran"]\ninsteadOf = {origin.url}\n'
    user_config.write_text(f'[protocol "ext"]\nallow = always\n{rewrite}')
    assert "not allowed" in problem_of(repository.resolve, None).message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("options", [{"url": "ext::true"}, {"url": "/origin", "upload_pack": "true"}])
def test_address_or_option_that_would_run_a_command_starts_no_git(options, git_calls):
    git = GitClient("the repository", timeout=60)
    assert "could run any command" in problem_of(lambda: git.run("ls-remote", **options)).message
    assert git_calls == []
