import contextlib
import os
import sys
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudacanary.presentation import language

pytest.register_assert_rewrite("support")
# Whatever the language of whoever runs the tests.
os.environ["LANGUAGE"] = "en"
language.use_setting("en")

from support import native  # noqa: E402
from support.managed import Managed  # noqa: E402
from support.smoke import SmokeProject  # noqa: E402
from support.story import Story  # noqa: E402
from support.tools import cached, fingerprint, must, replace_file  # noqa: E402
from support.toy_add_ons import build_add_ons  # noqa: E402
from support.toy_packages import build_packages  # noqa: E402
from support.toy_stack import NCCL, build_wheels  # noqa: E402
from support.user import User  # noqa: E402

# In the order in which they run. The large downloads get time to arrive, and short tests fill the gaps at the end.
_TIERS = ["repair", "stack", "agent", "desktop", "windows", "real", "gpu", "unit"]


def _tier_of(item):
    return item.path.relative_to(Path(__file__).parent).parts[0]


@pytest.hookimpl(tryfirst=True)  # before -m selects by the markers
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(_tier_of(item))
        if _tier_of(item) == "real" or "wine" in item.fixturenames:
            item.add_marker("full")
    items.sort(key=lambda item: _TIERS.index(_tier_of(item)))


def pytest_runtest_setup():
    if sys.platform != "linux":
        pytest.skip("the tests run on Linux")


@pytest.fixture
def user(tmp_path):
    with contextlib.closing(User(tmp_path)) as user:
        yield user


def _set_times(folder, when):
    for path in folder.rglob("*"):
        os.utime(path, (when, when))


def _build_toys(folder):
    folder.mkdir()
    build_wheels(folder)
    build_add_ons(folder)
    build_packages(folder)
    builder = User(folder)
    builder.use_only(folder / "wheels")
    venv = builder.new_venv("ml")
    venv.uninstall("setuptools")  # a third of the files that each test would copy
    venv.pip("install", "torch==2.14.1")
    assert venv.works()
    yesterday = time.time() - 86400
    _set_times(venv.site, yesterday)
    # The new times made the bytecode stale, and pip would compile itself again in every test.
    must([venv.python, "-m", "compileall", "-q", "-j0", venv.site])
    _set_times(venv.site, yesterday)


@pytest.fixture(scope="session")
def toys(tmp_path_factory, worker_id):
    """The toy stack's libraries and wheels, and a healthy environment in `ml`. All workers share them."""
    own = tmp_path_factory.getbasetemp()
    return cached("toys", _build_toys, within=own if worker_id == "master" else own.parent)


@pytest.fixture
def ml(user, toys):
    user.use_only(toys / "wheels")
    return user.copy_of(toys / "ml", "ml")


@pytest.fixture
def project(user, toys):
    """An environment in `home/work/.venv`. Its `write` adds files to the project around it."""
    user.use_only(toys / "wheels")
    venv = user.copy_of(toys / "ml", "home/work/.venv")
    venv.without_pip()
    return venv


@pytest.fixture
def smoke(user, project):
    """The project, with smoke runs allowed."""
    smoke = SmokeProject(user, project)
    smoke.allow()
    return smoke


@pytest.fixture
def managed(request, user):
    """A project that works under the manager which the test names, by default uv. Releases that break it are out."""
    with contextlib.closing(Managed(user, getattr(request, "param", "uv"))) as managed:
        managed.start()
        yield managed


@pytest.fixture
def bare(user, toys):
    """An environment with nothing in it."""
    user.use_only(toys / "wheels")
    user.variables["PATH"] += f":{os.path.dirname(find_uv_bin())}"
    return user.new_venv("bare", "--without-pip")


@pytest.fixture(params=["pip", "uv"])
def either(request, ml):
    """The environment, managed by each installer in turn."""
    if request.param == "uv":
        ml.without_pip()
    return ml


@pytest.fixture(scope="session")
def standin_driver(tmp_path_factory):
    return native.standin_driver(tmp_path_factory.mktemp("standin"))


@pytest.fixture
def gpu(user, standin_driver):
    """Gives the user the stand-in GPU, in this terminal and in new ones."""
    user.variables["LD_LIBRARY_PATH"] = str(standin_driver)
    (user.home / ".bash_profile").write_text(f"export LD_LIBRARY_PATH={standin_driver}\n")
    return standin_driver


@pytest.fixture
def linux(tmp_path):
    from support.toy_linux import Linux

    return Linux(tmp_path / "root")


@pytest.fixture
def desktop(user):
    """A display, a session bus and a notification service."""
    from support.desktop import Desktop

    with contextlib.closing(Desktop()) as desktop:
        desktop.start("bus", "dunst")
        user.variables |= desktop.variables
        yield desktop


@pytest.fixture
def panel(desktop):
    """Adds a panel with a tray to the desktop."""
    desktop.start("xfconfd", "panel")


@pytest.fixture(scope="module")
def browser():
    from support.browser import start_browser

    with start_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, user):
    from support.browser import Page

    with contextlib.closing(Page(browser, user)) as page:
        yield page


@pytest.fixture
def story(user, ml, gpu, desktop):
    return Story(user, ml, desktop)


@pytest.fixture
def unchanged(user, ml):
    """Call it once the environment is set up. At the end it must be the same, and no copy may be left."""
    seen = []

    def note(*folders):
        # Large enough to be hard-linked.
        replace_file(ml.site / "big.so", (ml.site / NCCL).read_bytes() * 4)
        seen.extend((folder, fingerprint(folder)) for folder in (ml.prefix, *folders))

    yield note
    assert seen
    assert all(fingerprint(folder) == before for folder, before in seen)
    assert not list(user.state.glob(".try/*"))
