"""The program on real Windows Pythons under Wine, with a real tensorflow-gpu and stand-ins for NVIDIA's DLLs."""

import contextlib
import json
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from cudacanary.system.processes.quoting import scripts
from support.browser import address_in
from support.mingw import dll
from support.native import nvidia_file
from support.tools import CACHE, cached, contents, fingerprint, must, replace_file, wait_for
from support.toy_pc import install, write
from support.toy_stack import wheel
from support.user import alarms
from support.wine import AGENT_PYTHON, AWKWARD_WORDS, fresh_machine, install_for_windows

CUDA, CUDNN_5 = r"C:\cuda\v8.0\bin", r"C:\stand-ins\5"
ICON = (790, 490)
SITES = """import json, os, pathlib, sys
from cudacanary.inventory.environment import locate, syspath
from cudacanary.system.files import disk
from cudacanary.system import host
environment = locate.locate(pathlib.Path(sys.argv[1]))
sites = syspath.search_path(environment, os.environ, host.this_host(), disk.Disk())
print(json.dumps([str(site.path).lower() for site in sites]))"""
GLANCE = """import os, sys
from cudacanary.system.files.disk import glance
file, folder = sys.executable, sys.prefix
assert glance(file) == (os.stat(file).st_mtime_ns, os.stat(file).st_size)
assert (glance(folder), glance(file + "x")) == ((os.stat(folder).st_mtime_ns, None), None)"""


@pytest.fixture
def wine():
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(fresh_machine(Path(folder))) as wine:
        yield wine


@pytest.fixture
def tf(wine):
    """tensorflow-gpu 1.2.1, which works with cuDNN 5."""
    prefix = wine.drive / "users/小明/my envs/tf"
    prefix.parent.mkdir(parents=True)
    return (wine.drive / "tf").rename(prefix)


def test_pip_upgrades_tensorflow_one_alert_says_why_and_path_repairs_it(wine, tf):
    cudnn_6 = shutil.move(wine.drive / "stand-ins/6", wine.drive.parent)
    wine.must("reg", "add", r"HKCU\Environment", "/f", "/v", "CUDA_PATH", "/d", r"C:\cuda\v8.0")
    wine.store_path(r"%CUDA_PATH%\bin", CUDNN_5)
    wine.start_agent(tf)
    (environment,) = wine.wait_for_status("unverified", "broken")["environments"]
    assert environment["frameworks"][0]["probe"]["detail"] == "it imports, but there is no GPU to run on"
    assert not wine.shows_a_balloon()

    options = ["--no-index", "--no-deps", "--no-compile", "-f", wine.drive / "wheels"]
    wine.must(tf / "Scripts/python.exe", "-m", "pip", "install", "--upgrade", *options, "tensorflow-gpu")
    wait_for(wine.shows_a_balloon, 60)
    (alert,) = wine.alerts()
    assert alert.split(" | ")[:3] == [
        "tf: TensorFlow is broken",
        "tensorflow-gpu 1.3.0 needs cuDNN 6 (cudnn64_6.dll), but cuDNN 5 is installed",
        "Changed: tensorflow-gpu from 1.2.1 to 1.3.0",
    ]
    (finding,) = alarms(wine.check(tf))
    assert "In a real run, tensorflow fails to import: ImportError: DLL load failed" in finding["detail"]
    assert finding["fix"]["commands"][0][-1] == "tensorflow-gpu==1.2.1"

    shutil.move(cudnn_6, wine.drive / "cudnn 6")
    wine.store_path(r"%CUDA_PATH%\bin", CUDNN_5, r"C:\cudnn 6")
    assert wait_for(lambda: wine.alerts()[1:], 120)[0].startswith("tf: TensorFlow is repaired")
    assert wine.wait_for_status("unverified")["environments"][0]["imports"]["outcome"] == "passed"

    wine.must(AGENT_PYTHON, "-c", "import shutil, sys; shutil.rmtree(sys.argv[1])", tf.parent)
    wait_for(lambda: not wine.wait_for_status("unverified")["environments"][0]["frameworks"])
    assert len(wine.alerts()) == 2
    assert wine.cudacanary("stop").stdout.strip() == "The agent has stopped."


def test_fix_sets_the_users_path_only_when_told_and_undo_takes_it_back(wine, tf):
    def stored_path():
        return wine.must("reg", "query", r"HKCU\Environment", "/v", "Path").split(maxsplit=2)[2].strip()

    wine.must("reg", "add", r"HKCU\Environment", "/f", "/v", "CUDA_PATH", "/d", r"C:\cuda\v8.0")
    wine.store_path(r"%SystemDrive%\tools", CUDNN_5)
    before = stored_path()
    done = wine.cudacanary("fix", tf, "--yes", "--no-probe")
    assert (done.returncode, "--set-variables" in done.stdout, stored_path()) == (1, True, before), done.stdout

    done = wine.cudacanary("fix", tf, "--yes", "--set-variables", "--no-probe")
    assert (done.returncode, stored_path()) == (0, f"{before};{CUDA}"), done.stdout
    assert before.startswith("REG_EXPAND_SZ")
    wine.must(tf / "Scripts/python.exe", "-c", "import tensorflow")

    assert wine.cudacanary("undo", tf, "--variables", "--yes").returncode == 0
    assert stored_path() == before


def test_the_page_mends_it_by_clicks_and_a_job_can_be_cancelled(wine, tf, page):
    wine.must("reg", "add", r"HKCU\Environment", "/f", "/v", "CUDA_PATH", "/d", r"C:\cuda\v8.0")
    wine.store_path(r"%CUDA_PATH%\bin", CUDNN_5)
    shutil.rmtree(wine.drive / "stand-ins/6")
    wine.variables |= {"PIP_NO_INDEX": "1"}
    wine.start_agent(tf)
    wine.wait_for_status("unverified")
    wine.launch(r"C:\agent\Scripts\pythonw.exe", "-m", "cudacanary", "open", "--serve")
    page.browser.get(address_in(wait_for(lambda: next(wine.state.glob("open-*.html"), None), 120)))
    page.shows("Nothing wrong found in tf", "h1")
    options = ["--no-index", "--no-deps", "--no-compile", "-f", wine.drive / "wheels"]
    wine.must(tf / "Scripts/python.exe", "-m", "pip", "install", "--upgrade", *options, "tensorflow-gpu")
    page.shows("needs cuDNN 6", ".cause", 180)
    page.click("Fix it…")
    page.shows("Run that?", ".job", 180)
    (next(wine.state.glob("jobs/*/")) / "cancel").touch()  # as its button does, which a question hides
    page.shows("Cancelled.", ".job")
    page.click("Fix it…")
    page.shows("Run that?", ".job", 180)
    page.agree()
    page.shows("tf is repaired.", ".job", 300)
    wine.must(tf / "Scripts/python.exe", "-c", "import tensorflow", WINEPATH=f"{CUDA};{CUDNN_5}")


def test_try_tells_that_the_upgrade_would_break_it(wine, tf):
    before = fingerprint(tf)
    words = ["--upgrade", "--no-index", "--no-deps", "--no-compile", "-f", wine.drive / "wheels", "tensorflow-gpu"]
    done = wine.cudacanary("try", tf, "--no-probe", "--", *words, WINEPATH=f"{CUDA};{CUDNN_5}")
    assert done.returncode == 1, done.stderr
    assert "tensorflow-gpu 1.3.0 needs cuDNN 6 (cudnn64_6.dll), but PATH has cuDNN 5" in done.stdout
    assert "keep: tensorflow-gpu==1.2.1" in done.stdout
    assert fingerprint(tf) == before
    assert not list(wine.drive.glob("state/.try/*"))


def test_undo_is_byte_for_byte_even_after_a_kill_and_with_a_library_loaded(wine, tf):
    def pip_install(version):
        files = {
            "kernels/cudnn.dll": next(wine.drive.glob(f"stand-ins/{version}/*.dll")),
            f"kernels/v{version}.py": b"",
        }
        files[f"kernels-{version}.dist-info/entry_points.txt"] = (
            f"[console_scripts]\nk{version} = kernels:main".encode()
        )
        wheel(wine.drive, "kernels", version, files)
        wine.must(python, "-m", "pip", "install", "--no-index", "--no-compile", *wine.drive.glob(f"kernels-{version}*"))

    for folder in tf.glob("Lib/site-packages/[nt]*"):  # NumPy and TensorFlow, since Wine is slow at each file
        shutil.rmtree(folder)
    python = tf / "Scripts/python.exe"
    pip_install("5")
    good = contents(tf)
    assert wine.cudacanary("save", tf, "--no-probe").returncode == 0
    pip_install("6")
    upgraded = contents(tf)
    assert "--yes" in wine.cudacanary("undo", tf).stderr

    hold = "import ctypes, sys, time; ctypes.CDLL(sys.argv[1]); open('loaded', 'w'); time.sleep(900)"
    library = wine.windows_path(tf / "Lib/site-packages/kernels/cudnn.dll")
    wine.spawn("job", ["wine", wine.windows_path(python), "-c", hold, library], env=wine.variables, cwd=wine.drive)
    wait_for((wine.drive / "loaded").exists, 60)
    done = wine.cudacanary("undo", tf, "--yes", "--no-probe")
    assert (done.returncode, "running from this environment" in done.stdout) == (0, True), done.stdout + done.stderr
    assert contents(tf) == good

    dies = (
        "import os, sys; sys.addaudithook(lambda e, given: e == 'os.rename' and 'v6' in str(given[1]) and os._exit(9))"
    )
    assert wine.run(AGENT_PYTHON, "-c", f"{dies}; import cudacanary.__main__", "undo", tf, "-y").returncode == 9
    assert contents(tf) not in (good, upgraded)
    assert "finished an undo" in wine.cudacanary("history", tf).stderr
    assert contents(tf) == upgraded


def test_a_portable_app_can_be_undone_after_its_folder_is_renamed(wine):
    (wine.drive / "app").mkdir()
    prefix = (wine.drive / "py36").rename(wine.drive / "app/python_embeded")
    for folder in ("conda-meta", "Lib/site-packages", "Library"):
        shutil.rmtree(prefix / folder)

    def install(version):
        wheel(wine.drive, "kernels", version, {f"kernels/v{version}.py": b""})
        install_for_windows("3.11", prefix / "Lib/site-packages", *wine.drive.glob(f"kernels-{version}*"))

    install("1")
    assert wine.cudacanary("save", prefix, "--no-probe").returncode == 0
    prefix = prefix.parent.rename(wine.drive / "小明 app") / prefix.name
    good = contents(prefix / "Lib/site-packages")
    install("2")
    assert wine.cudacanary("undo", prefix, "--yes", "--no-probe").returncode == 0
    assert contents(prefix / "Lib/site-packages") == good


def test_the_menu_takes_a_real_click(wine):
    shutil.rmtree(wine.drive / "tf")  # whose alert would change the screen
    wine.start_agent()
    wine.wait_for_status("unverified")
    before = wine.screenshot()
    wine.click(*ICON, button=3)
    wait_for(lambda: wine.screenshot() != before)
    wine.click(ICON[0] - 90, ICON[1] - 22)
    wait_for(lambda: "stopped" in (wine.drive / "state/agent.log").read_text())


def test_without_an_icon_the_alert_goes_through_plyer(wine, tf):
    wine.start_agent(tf, "--no-tray")
    wait_for(wine.shows_a_balloon, 60)
    assert "needs CUDA 8.0 and cuDNN 5" in wait_for(wine.alerts)[0]


def test_the_framework_and_driver_probes_compute_on_windows(wine, tf):
    code = f"""from pathlib import Path
from cudacanary.probes.session import try_framework
import os
python = Path({wine.windows_path(tf / "Scripts/python.exe")!r})
print(*try_framework("tensorflow", python, os.environ, "cpu").computed)"""
    assert wine.must(AGENT_PYTHON, "-c", code, WINEPATH=f"{CUDA};{CUDNN_5}").split() == [
        "matmul",
        "addition",
        "convolution",
    ]

    driver = wine.drive / "py311/nvcuda.dll"  # beside the agent's Python, where TensorFlow does not look
    include = nvidia_file("nvidia-cuda-runtime-cu12", "cuda.h").parent
    source = Path(__file__).parents[1] / "support/standin_driver.c"
    must(["x86_64-w64-mingw32-gcc", "-shared", f"-I{include}", "-o", driver, source])
    for fault, words in (
        ("wrong", "values are wrong"),
        ("illegal-address", "ILLEGAL_ADDRESS"),
        ("", "tensorflow fails on the GPU"),
    ):
        (finding,) = alarms(wine.check(tf, WINEPATH=f"{CUDA};{CUDNN_5}", STANDIN=fault))
        assert words in finding["title"]


def test_consoles_and_system_errors_in_other_languages(wine, tf):
    for chosen, encoding in (({"PYTHONIOENCODING": "gbk"}, "gbk"), ({}, "utf-8")):
        output = wine.drive / "output.txt"
        line = f'{AGENT_PYTHON} -m cudacanary check "{wine.windows_path(tf)}" > {wine.windows_path(output)}'
        code = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"
        assert wine.run(AGENT_PYTHON, "-c", code, line, **chosen).returncode == 1
        text = output.read_text(encoding)
        assert "小明" in text
        assert "error: tensorflow-gpu 1.2.1 needs CUDA 8.0 and cuDNN 5" in text


def test_the_run_key_starts_the_agent_at_boot(wine):
    python = (wine.drive / "agent").rename(wine.drive / "小明 agent") / "Scripts/python.exe"

    def cudacanary(*words):
        return wine.must(python, "-m", "cudacanary", *words)

    for _ in range(2):
        cudacanary("service", "install", "--no-start")
    assert "starts at login" in cudacanary("service", "status")
    shutil.rmtree(wine.drive / "tf")
    wine.spawn("login", ["wine", "wineboot"], env=wine.variables | {"CUDACANARY_HOME": ""})
    wine.wait_for_status("unverified")
    cudacanary("service", "uninstall")
    assert [path.name for path in (wine.drive / "state").iterdir()] == ["history.sqlite3"]
    assert "does not start at login" in cudacanary("service", "status")
    # Not through a pipe, which under Wine the agent would inherit and keep open.
    assert (
        wine.spawn("install", ["wine", python, "-m", "cudacanary", "service", "install"], env=wine.variables).wait(60)
        == 0
    )
    assert "The agent is running" in cudacanary("service", "status")


def test_a_registered_python_is_found_and_each_sys_path_is_the_real_one(wine, tf):
    registered = wine.drive / "Program Files/Python36"
    must(["cp", "-al", wine.drive / "py36", registered])
    shutil.rmtree(registered / "conda-meta")
    (registered / "Lib/site-packages/tensorflow").mkdir(parents=True)
    must(["cp", "-al", *tf.glob("Lib/site-packages/tensorflow*"), registered / "Lib/site-packages"])
    key = r"HKCU\Software\Python\PythonCore\3.6\InstallPath"
    wine.must("reg", "add", key, "/f", "/ve", "/d", wine.windows_path(registered))
    found = json.loads(wine.cudacanary("list", "--json").stdout)["environments"]
    assert [(entry["id"], entry["source"]) for entry in found] == [
        (wine.windows_path(registered), "registry"),
        (wine.windows_path(tf), "project folder"),
    ]
    real = "import json, os, sys; print(json.dumps([p for p in sys.path if p.lower().endswith('site-packages')]))"
    for python in (registered / "python.exe", tf / "Scripts/python.exe", wine.drive / "agent/Scripts/python.exe"):
        ours = json.loads(wine.must(AGENT_PYTHON, "-c", SITES, python))
        assert [p for p in ours if p.endswith("site-packages")] == json.loads(wine.must(python, "-c", real).lower())


def test_a_glance_agrees_with_stat(wine):
    wine.must(AGENT_PYTHON, "-c", GLANCE)


def test_commands_paste_into_cmd(wine):
    python = (wine.drive / "agent").rename(wine.drive / "my (agent) & co") / "Scripts/python.exe"
    (wine.drive / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    words = [word for word in AWKWARD_WORDS if "%" not in word]  # Wine's cmd does not take carets out
    (line,) = scripts([[wine.windows_path(python), "show.py", *words]], windows=True)["cmd"]
    code = "import subprocess, sys; subprocess.call('cmd /s /c \"%s\"' % sys.argv[1])"
    assert json.loads(wine.must(python, "-c", code, line)) == words


def test_real_torch_that_shipped_without_libomp(wine):
    prefix = wine.drive / "torch"
    wine.must(r"C:\py311\python.exe", "-m", "venv", "--without-pip", prefix)
    words = ["--no-deps", "torch==2.4.0", "typing-extensions", "pip"]
    packages = cached("torch-2.4.0-windows", lambda folder: install_for_windows("3.11", folder, *words))
    must(["cp", "-alT", packages, prefix / "Lib/site-packages"])
    (finding,) = alarms(wine.check(prefix))
    assert finding["title"] == "torch 2.4.0 needs libomp140.x86_64.dll, and shipped without it"
    assert "WinError 126" in finding["detail"]
    assert finding["fix"]["commands"][0][-1] == "torch==2.4.1"


LOAD = """import ctypes, json, os, sys
kernel = ctypes.WinDLL("kernel32")
kernel.LoadLibraryExW.restype = kernel.GetModuleHandleW.restype = ctypes.c_void_p
kernel.AddDllDirectory(sys.argv[1] + r"\\added")
from pathlib import Path
from cudacanary.loaders.trace import Place
from cudacanary.loaders.windows import Search, WindowsProcess
from cudacanary.loaders.windows import WindowsSystem
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import this_host

def real(root, flags):
    if not kernel.LoadLibraryExW(str(root), None, flags):
        return None
    name = ctypes.create_unicode_buffer(300)
    handles = (kernel.GetModuleHandleW(f"{root.stem}{part}.dll") for part in "ab")
    return [kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, 300) and name.value.lower() for handle in handles]

def ours(root, search):
    process = WindowsProcess(WindowsSystem(Disk()), this_host(), Path(sys._base_executable), "64-bit", os.environ)
    process.add_dll_directories([Place(Path(sys.argv[1], "added"), "")])
    return process.load(root, "import", search) and [str(found.path).lower() for found in process.trace.libraries[1:]]

ways = [(0, Search.STANDARD), (8, Search.ALTERED), (0x1100, Search.SAFE)]
roots = sorted(Path(sys.argv[1], "own").glob("tree??.dll"))
print(json.dumps([[real(root, ways[n % 3][0]), ours(root, ways[n % 3][1])] for n, root in enumerate(roots)]))
"""


def test_the_search_orders_against_wines_loader(wine):
    trees, chance = wine.drive / "trees", random.Random(3)
    folders = [trees / name for name in ("own", "added", "path1", "path2")]
    folders += [wine.drive / name for name in ("py311", "windows", "windows/system32")]
    (trees / "added").mkdir(parents=True)
    for number in range(10, 40):
        dll(trees / f"own/tree{number}.dll", imports={f"TREE{number}A.dll": ["f"]})
        for folder in chance.sample(folders[:-1], 3):  # the imports of a DLL in System32 are taken on trust
            dll(folder / f"tree{number}a.dll", ["f"], {f"tree{number}b.dll": ["f"]})
        for folder in chance.sample(folders, 1 + number % 2):
            dll(folder / f"Tree{number}B.DLL", ["f"], own_name="b.dll")
    replace_file(trees / "load.py", LOAD.encode())
    results = json.loads(wine.must(AGENT_PYTHON, trees / "load.py", trees, WINEPATH=r"C:\trees\path1;C:\trees\path2"))
    assert [ours for _, ours in results] == [real for real, _ in results]
    assert 10 < sum(real is not None for real, _ in results) < 30


def test_a_package_that_loads_its_cudnn_before_the_framework_is_named(wine):
    prefix, main = wine.drive / "app/.venv", wine.drive / "app/main.py"
    wine.must(r"C:\py311\python.exe", "-m", "venv", "--without-pip", prefix)
    site = prefix / "Lib/site-packages"
    load = "import ctypes, glob\nfor file in glob.glob(__path__[0] + '/lib/*.dll'): ctypes.CDLL(file)\n"
    for name, version in (("torch", "9.10.2.21"), ("speech", "9.1.0.70")):
        write(site / name / "__init__.py", load)
        cudnn = dll(site / name / "lib/cudnn64_9.dll", {"age": int(name == "speech")}, version=version)
        install(prefix, name, "2.9.0", [site / name / "__init__.py", cudnn])
    use = "if ctypes.CDLL('cudnn64_9.dll').age(): raise OSError('error 127')\nfrom . import version"
    write(site / "torch/__init__.py", load + use)
    write(site / "torch/version.py", "__version__ = '2.9.0'\ncuda = None\n")
    dll(site / "torch/_C.cp311-win_amd64.pyd")

    write(main, "import speech\nimport torch\n")
    (finding,) = alarms(wine.check(prefix))
    assert (finding["id"], finding["severity"]) == ("import-order", "error")
    assert finding["title"] == "main.py loads cudnn64_9.dll 9.1.0 from speech 2.9.0 before torch 2.9.0 can load 9.10.2"
    assert "OSError: error 127" in finding["detail"]
    assert alarms(wine.check(prefix, "--no-probe")) == [finding]

    write(site / "speech/__init__.py")  # it now only holds the file
    assert alarms(wine.check(prefix)) == []


def test_a_child_takes_the_processes_that_it_has_detached_along(wine):
    detach = (
        "import subprocess, sys; print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)']).pid)"
    )
    code = f"""import os, sys, psutil
from cudacanary.system.processes.children import run_child
pid = int(run_child([sys._base_executable, "-c", {detach!r}], 60, variables=os.environ).stdout)
print(not psutil.pid_exists(pid) or not psutil.wait_procs([psutil.Process(pid)], 20)[1])"""
    assert wine.must(AGENT_PYTHON, "-c", code).strip() == "True"


def test_the_fence_is_put_up_and_runs_nothing_since_wine_has_no_integrity_levels(wine):
    code = """import os, sys, tempfile
from cudacanary.system.fence import Enclosure, NoFence, run_fenced
os.mkdir(inside := os.path.join(tempfile.mkdtemp(), "in"))
try:
    run_fenced(Enclosure([sys.executable, "-c", "open('ran', 'w')"], dict(os.environ), inside, inside, 20, "C:/none"))
except NoFence as error:
    print(error, os.path.exists(os.path.join(inside, "ran")))"""
    said = wine.must(AGENT_PYTHON, "-c", code).strip()
    assert said == "in its test, it did not stop a change to a file and access to another process False"
