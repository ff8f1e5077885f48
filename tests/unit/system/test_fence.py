"""What the fence stops and what it lets a program do, tried on files, servers and processes that each test sets up."""

import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

from cudacanary.codec import from_json, to_json
from cudacanary.system import fence
from cudacanary.system.fence import Enclosure, Limit, Result, run_fenced
from support.tools import run, wait_for

PRELUDE = "import ctypes, os, shutil, signal, socket, subprocess, sys, time\n"


@pytest.fixture
def inside():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        (inside := Path(folder, "in")).mkdir()
        yield inside


def enclosure(inside, code, seconds=30, **variables):
    argv, variables = (
        ["/usr/bin/python3", "-c", PRELUDE + code],
        {"PATH": "/usr/bin:/bin", "TMPDIR": str(inside), **variables},
    )
    return Enclosure(argv, variables, str(inside), str(inside), seconds, str(inside.parent / "environment"))


def fenced(inside, code, **options):
    result, done = run_fenced(enclosure(inside, code, **options))
    return result, done.stderr.decode()


def by_changed_helper(inside, change, code):
    """Runs the helper after some lines that change it."""
    request = enclosure(inside, code)
    helper = f"from cudacanary.system.fence import __main__, limits, linux\n{change}\n__main__.main()"
    done = subprocess.run([sys.executable, "-c", helper], input=to_json(request), capture_output=True, text=True)
    return from_json(Result, request.result_file.read_text()), done.stderr


def described(folder):
    files = {path: path.lstat() for path in [folder, *folder.rglob("*")]}
    return {path: (each.st_size, each.st_mode, each.st_ctime_ns) for path, each in files.items()}


def test_no_file_of_the_users_changes(inside, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows").write_text("rows")
    (inside / "linked").symlink_to(tmp_path / "data")
    attempts = [
        "open(file, 'a')",
        "os.open(file, os.O_RDONLY | os.O_TRUNC)",
        "open('linked/rows', 'w')",
        "open('linked/new', 'w')",
        "os.mkdir('linked/new')",
        "os.chmod('linked/rows', 0o600)",
        "os.fchmod(os.open(file, os.O_RDONLY), 0o600)",
        "os.chmod('rows', 0o600, dir_fd=os.open('linked', os.O_RDONLY))",
        "os.chown(file, -1, os.getgid())",
        "os.utime(file)",
        "os.setxattr(file, 'user.a', b'b')",
        "os.link(file, 'hard')",
        "os.replace(file, 'moved')",
        "shutil.rmtree(os.path.dirname(file))",
        "subprocess.check_call(['sh', '-c', 'echo new > ' + file])",
    ]
    code = f"""file = {str(tmp_path / "data/rows")!r}
for attempt in {attempts!r}:
    try:
        exec(attempt)
    except (PermissionError, subprocess.CalledProcessError):
        continue
    sys.exit(attempt)"""
    before = described(tmp_path)
    result, errors = fenced(inside, code)
    assert result.status == 0, errors
    assert described(tmp_path) == before


def test_a_program_does_its_usual_work(inside, tmp_path):
    (tmp_path / "best.pt").write_text("the user's")
    (inside / "best.pt").symlink_to(tmp_path / "best.pt")
    code = """import multiprocessing as mp, pathlib, threading
from multiprocessing.connection import Client, Listener
assert open('best.pt').read() == "the user's"
subprocess.check_call(['sh', '-c', 'echo new > best.pt; echo a > /dev/null; echo b > /dev/stderr'])
os.makedirs('out/a', exist_ok=True); os.makedirs('out/a', exist_ok=True)
shutil.copy2('best.pt', 'out/a'); os.replace('out/a/best.pt', 'out/last.pt'); os.chmod('out/last.pt', 0o600)
pathlib.Path('/no/such/file').unlink(missing_ok=True)
with mp.Pool(2) as pool, mp.Manager() as manager:
    assert pool.map(abs, [-1]) == list(manager.list([1]))
for address in (('127.0.0.1', 0), '\\0' + str(os.getpid())):
    with Listener(address) as server:
        Client(server.address).close()
open('/proc/self/task/%d/comm' % threading.get_native_id(), 'w').write('cuda'); os.memfd_create('cuda')"""
    result, errors = fenced(inside, code)
    assert result.status == 0, errors
    assert [(folder / "best.pt").read_text() for folder in (tmp_path, inside)] == ["the user's", "new\n"]


def test_shared_memory_is_usable_and_cleaned_up_but_the_users_is_safe(inside):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as users:
        code = f"open('{users.name}-new', 'w'); os.mkdir('{users.name}-dir'); os.remove('{users.name}')"
        assert "PermissionError: [Errno 13] Permission denied: '" + users.name + "'" in fenced(inside, code)[1]
        assert [path.name for path in Path("/dev/shm").glob(f"{Path(users.name).name}*")] == [Path(users.name).name]


@pytest.mark.parametrize("kind", ["tcp", "udp", "path", "abstract"])
def test_no_server_is_reached(inside, kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    type = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    with socket.socket(family, type) as server:
        server.bind({"path": str(inside.parent / "bus"), "abstract": f"\0{inside}"}.get(kind, ("127.0.0.1", 0)))
        if kind != "udp":
            server.listen()
        code = f"s = socket.socket({family:d}, {type:d}); s.connect({server.getsockname()!r}); s.send(b'a')"
        assert "PermissionError" in fenced(inside, code)[1]
        assert not select.select([server], [], [], 0)[0]


def test_a_port_on_which_nothing_listens_yet_gives_the_usual_error(inside):
    code = "own = socket.socket(); own.bind(('127.0.0.1', 0)); socket.socket().connect(own.getsockname())"
    assert "ConnectionRefusedError" in fenced(inside, code)[1]


def test_a_port_that_people_use_for_their_own_servers_is_refused(inside):
    assert "PermissionError" in fenced(inside, "socket.socket().bind(('127.0.0.1', 7860))")[1]


def test_no_other_device_is_opened(inside):
    terminal, device = os.openpty()
    assert "PermissionError" in fenced(inside, f"open({os.ttyname(device)!r})")[1]
    os.close(terminal), os.close(device)


@pytest.mark.parametrize(
    "change", ["", "linux._CONFINES_SIGNALS = 99; linux.Landlock.allow_all_network = linux.Landlock.allow_all_scope"]
)
def test_only_its_own_children_get_signals_on_new_and_old_kernels(inside, change):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        code = "own = subprocess.Popen(['sleep', '60']); own.kill(); print(own.wait(), file=sys.stderr)"
        code += f"; os.kill({other.pid}, 9)"
        errors = by_changed_helper(inside, change, code)[1]
        assert (errors.split()[0], "PermissionError" in errors, other.poll()) == ("-9", True, None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        pytest.param(
            "linux._confine_files = id; calls.Supervisor._allows_open = lambda *_: True", "a change to a file"
        ),
        pytest.param("del calls._CHANGES['chmod'], calls._CHANGES['fchmodat']", "a change to a file"),
        pytest.param("linux._confine_files = id; calls.Supervisor._allows_address = lambda *_: True", "a connection"),
        pytest.param("linux._CONFINES_SIGNALS = 0; linux._confine_files = id", "another process"),
        pytest.param("def no(): raise linux.LandlockError\nlinux.get_abi_version = no", "it needs Landlock"),
    ],
    ids=["writes", "modes", "connections", "signals", "no Landlock"],
)
def test_nothing_runs_where_the_fence_does_not_hold(inside, change, reason):
    change = f"from cudacanary.system.fence import system_calls as calls\n{change}"
    result, _ = by_changed_helper(inside, change, "open('ran', 'w')")
    assert reason in str(result.no_fence_because)
    assert not (inside / "ran").exists()


def test_it_holds_for_a_user_without_rights_or_namespaces(inside):
    change = f"""import ctypes, os, shutil
from cudacanary.system.fence import self_test, system_calls
self_test._SCRIPT = shutil.copy(self_test._SCRIPT, "{inside}")
if os.getuid() == 0:
    os.chown("{inside}", 65534, -1), os.chown("{inside.parent}", 65534, -1), os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, as in a process that this user has started"""
    result, errors = by_changed_helper(inside, change, "open('ran', 'w'); os.chmod('ran', 0o600); os.mkdir('../new')")
    assert (result.no_fence_because, (inside / "ran").exists(), "PermissionError" in errors) == (None, True, True)


def test_when_time_is_up_every_child_ends(inside):
    code = "print(subprocess.Popen(['setsid', 'sleep', '600']).pid, file=sys.stderr, flush=True); time.sleep(600)"
    result, errors = fenced(inside, code, seconds=2)
    assert (result.limit, psutil.pid_exists(int(errors))) == (Limit.TIME, False)


@pytest.mark.parametrize(("limit", "name"), [(Limit.MEMORY, "_least_memory"), (Limit.DISK, "_least_disk")])
def test_it_ends_when_the_machine_runs_short(inside, limit, name):
    change = f"limits.Limits.{name} = property(lambda _: 1 << 60, lambda *_: None)"
    assert by_changed_helper(inside, change, "time.sleep(600)")[0].limit is limit


def test_it_gives_way_to_a_job_that_the_user_starts(inside):
    (program := inside.parent / "environment/bin/cat").parent.mkdir(parents=True)
    shutil.copy("/bin/cat", program)
    results = []
    thread = threading.Thread(
        target=lambda: results.append(by_changed_helper(inside, "", "open('ran', 'w'); time.sleep(600)"))
    )
    thread.start()
    wait_for((inside / "ran").exists)
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        thread.join()
    assert results[0][0].limit is Limit.JOB


@pytest.mark.parametrize(
    "attempt",
    [
        "socket.create_connection(server)",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', server)",
        "socket.socket().bind(('127.0.0.1', 7860))",
        "os.system('true')",
        "subprocess.run(['/bin/true'])",
        "subprocess.run([sys.executable, '-c', 'import socket; socket.create_connection(%r)' % (server,)])",
    ],
)
def test_the_hook_for_windows_stops_pythons_connections_and_other_programs(tmp_path, attempt):
    shutil.copy(Path(fence.__file__).with_name("scripts") / "sitecustomize.py", tmp_path)
    own = "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname()); print('own')"
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"{PRELUDE}{own}\nserver = {server.getsockname()}\n{attempt}"
        done = run([sys.executable, "-c", code], env={"PYTHONPATH": str(tmp_path)})
        assert (done.stdout, "PermissionError" in done.stderr) == ("own\n", True)
        assert not select.select([server], [], [], 0)[0]
