"""Run another script of this folder so that its imports neither change the user's files nor run the user's code.

    guard.py SETTINGS SCRIPT [ARGUMENT...]

It calls the `main` of SCRIPT with `describe` and the arguments.

SETTINGS is a JSON file with the fields of `Guard` in probes/script_run.py, and lies in the scratch folder. Where
symbolic links can be made, the home folder and the working folder are mirrors of the real ones: links that turn into
copies before Python writes to them. Any other write to the user's folders is refused, as on a read-only disk. This
prevents accidents, and is no defence against malicious code.

This file must run on Python 3.5 with no other package. Before 3.8 there are no audit hooks, so it only makes mirrors.
"""

import _thread
import contextlib
import errno
import functools
import json
import os
import runpy
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterable, Iterator, List, Optional, Set, Tuple  # noqa: F401

LARGEST_COPY, MOST_LINKS, LONGEST_MESSAGE = 64 << 20, 5000, 50000
SMALL_FILE, MOST_COPIES = 64 << 10, 200
USUAL_FOLDERS = (".cache", ".config", ".local/share", ".local/state")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event that changes a file, which of its arguments are the paths.
CHANGES = {
    "open": (0,),
    "os.chmod": (0,),
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
    "os.truncate": (0,),
    "os.utime": (0,),
    "shutil.rmtree": (0,),
    "sqlite3.connect": (0,),
}
# These do not need the content of the file that they change.
REPLACING = ("os.remove", "os.rename")
real_path = os.path.realpath
refused_paths = []  # type: List[str]


class WriteRefused(PermissionError):
    guarded = "write"

    def __init__(self, number: int, reason: str, path: str) -> None:
        super().__init__(number, reason, path)
        refused_paths.append(path)


class OwnCodeRefused(ImportError):
    guarded = "own code"


def refusal_behind(error: BaseException) -> "Optional[List[str]]":
    """Return the kind of refusal and its path, if a refusal by the guard led to this error."""
    chain = [error]
    for each in chain:
        if isinstance(each, (WriteRefused, OwnCodeRefused)):
            return [each.guarded, getattr(each, "filename", None) or str(each)]
        chain += [earlier for earlier in (each.__cause__, each.__context__) if earlier and earlier not in chain]
    # The package may have ignored the refusal, and then failed to find the file.
    missed = [str(each.filename) for each in chain if isinstance(each, FileNotFoundError)]
    return next((["write", path] for path in refused_paths if any(depth_in(each, [path]) for each in missed)), None)


def describe(error: BaseException) -> "Dict[str, Any]":
    """Return an error's log event: its chain of causes, root first, and any refusal by the guard."""
    chain = [error]
    while True:
        # TensorFlow pastes the traceback of the errors that it has caught into its own.
        context, quotes = chain[0].__context__, [str(each) for each in chain if "Traceback (most" in str(each)]
        cause = chain[0].__cause__ or (context if any(str(context) in text for text in quotes) else None)
        if cause is None or cause in chain:
            break
        chain.insert(0, cause)
    records = [
        {
            "type": type(each).__name__,
            "message": str(each)[:LONGEST_MESSAGE],
            "frames": [(frame[0], frame[2]) for frame in traceback.extract_tb(each.__traceback__)],
            "missing": getattr(each, "name", None) if isinstance(each, ImportError) else None,
            "file": getattr(each, "path" if isinstance(each, ImportError) else "filename", None),
        }
        for each in chain
    ]
    return {"error": records, "guarded": refusal_behind(error)}


def depth_in(path: str, folders: "Iterable[str]") -> int:
    """Return the length of the longest folder that contains the path, or 0 if none does."""
    path = os.path.normcase(path) + os.sep
    return max([0] + [len(each) for each in folders if path.startswith(os.path.normcase(each) + os.sep)])


def mirror(real: str, copy: str) -> None:
    os.mkdir(copy)
    names = os.listdir(real) if os.path.isdir(real) and os.access(real, os.R_OK) else []
    # Dot files come first: in a huge folder, such as a data set, they are the likeliest to be settings.
    for name in sorted(names, key=lambda name: not name.startswith("."))[:MOST_LINKS]:
        os.symlink(os.path.join(real, name), os.path.join(copy, name))


class Guard:
    def __init__(self, settings: "Dict[str, Any]", scratch: str) -> None:
        self.scratch, self.protected, self.own = scratch, settings["protected"], settings["own"]
        self.installed = settings["installed"] + [real_path(sys.prefix), real_path(sys.base_prefix)]
        self.is_fenced = settings["is_fenced"]
        self.busy_threads = set()  # type: Set[int]

    def is_own(self, path: str) -> bool:
        if not self.own or path.startswith("<"):
            return False
        path = real_path(path)
        return depth_in(path, self.own) > depth_in(path, self.installed)

    def mirror_home(self, home: str, variables: "Iterable[str]") -> None:
        """Mirror the home folder. Settings and cache folders get their own mirrors, for an import's subprocesses."""
        os.environ["HOME"] = os.path.join(self.scratch, "home")
        mirror(home, os.environ["HOME"])
        for name in USUAL_FOLDERS:
            self.unshare(os.path.join(os.environ["HOME"], name))
        for variable in variables:
            if os.environ.get(variable) and not depth_in(os.environ[variable], [self.scratch]):
                mirror(os.environ[variable], os.path.join(self.scratch, variable))
                os.environ[variable] = os.path.join(self.scratch, variable)

    def enter_project(self, project: str) -> None:
        """Change to a mirror of the project, inside a mirror of its parent. Small files are copied up front."""
        around, name = os.path.split(project)
        mirror(around, os.path.join(self.scratch, "around"))
        copy = os.path.join(self.scratch, "around", name)
        if os.path.lexists(copy):
            os.unlink(copy)
        mirror(project, copy)
        files = [path for path in (os.path.join(copy, name) for name in os.listdir(copy)) if os.path.isfile(path)]
        for path in [path for path in files if os.path.getsize(path) <= SMALL_FILE][:MOST_COPIES]:
            with contextlib.suppress(OSError):
                self.unshare(path)
        os.chdir(copy)

    def unshare(self, path: str, whole_only: bool = False) -> None:
        """Replace each link on the way to a path in a mirror, so that a write there changes nothing real."""
        current = self.scratch
        for name in os.path.relpath(path, self.scratch).split(os.sep):
            current = os.path.join(current, name)
            if not os.path.islink(current) or depth_in(real_path(current), [self.scratch]):
                continue
            real = real_path(current)
            if whole_only and os.path.isdir(real) and len(os.listdir(real)) > MOST_LINKS:
                return
            if os.path.isfile(real) and os.path.getsize(real) > LARGEST_COPY:
                raise WriteRefused(errno.EACCES, os.strerror(errno.EACCES), real)
            os.unlink(current)
            if os.path.isdir(real):
                mirror(real, current)
            elif os.path.isfile(real):
                with open(real, "rb") as source, open(current, "wb") as copy:
                    copy.write(source.read())
                os.chmod(current, os.stat(real).st_mode)

    @contextlib.contextmanager
    def unwatched(self) -> "Iterator[None]":
        """Let this thread change files without `on_event`, for the guard's own work."""
        self.busy_threads.add(_thread.get_ident())
        try:
            yield
        finally:
            self.busy_threads.discard(_thread.get_ident())

    def resolve_within_mirrors(self) -> None:
        """Keep a path in its mirror when it is resolved. Libraries do that before they write a lock beside it."""

        @functools.wraps(real_path)
        def resolve(path: "Any", **options: "Any") -> "Any":
            part = os.path.abspath(os.fsdecode(path))
            if depth_in(part, [self.scratch]):
                with contextlib.suppress(OSError), self.unwatched():
                    while not (os.path.isdir(part) or (os.path.isfile(part) and os.path.getsize(part) <= SMALL_FILE)):
                        part = os.path.dirname(part)
                    self.unshare(part, whole_only=True)
            return real_path(path, **options)

        vars(os.path)["realpath"] = resolve

    def on_event(self, event: str, arguments: "Tuple[Any, ...]") -> None:
        if event in ("exec", "import"):
            # "exec" gives a code object as its first argument, and "import" a compiled module's file as its second.
            file = getattr(arguments[0], "co_filename", None) if event == "exec" else arguments[1]
            if file and self.is_own(file):
                raise OwnCodeRefused(file)
        elif event in CHANGES and (event != "open" or arguments[2] & WRITING):
            if _thread.get_ident() in self.busy_threads:
                return
            with self.unwatched():
                for path in (arguments[number] for number in CHANGES[event]):
                    if not isinstance(path, int):
                        name = os.fsdecode(path)
                        if event == "sqlite3.connect" and name.startswith("file:"):
                            name, _, options = name[len("file:") :].partition("?")
                            if "mode=ro" in options.split("&"):
                                continue
                        is_replaced = event in REPLACING or (event == "open" and arguments[2] & os.O_TRUNC)
                        self.before_change(event, os.path.abspath(name), bool(is_replaced))

    def before_change(self, event: str, path: str, is_replaced: bool) -> None:
        if event == "os.mkdir" and os.path.lexists(path):  # the caller may expect FileExistsError
            return
        if depth_in(path, [self.scratch]):
            # SQLite falls back to reading when the fence refuses to let it write.
            needs_no_copy = is_replaced or (event == "sqlite3.connect" and self.is_fenced)
            if needs_no_copy and os.path.isfile(path) and os.path.getsize(path) > LARGEST_COPY:
                self.unshare(os.path.dirname(path))
                if event == "open" and os.path.islink(path):
                    os.unlink(path)
            else:
                self.unshare(path)
            return
        real = real_path(path)
        is_only_read = event == "sqlite3.connect" and os.path.exists(real)
        if depth_in(real, self.protected) and not depth_in(real, [self.scratch]) and not is_only_read:
            raise WriteRefused(errno.EACCES, os.strerror(errno.EACCES), path)


def main() -> None:
    with open(sys.argv[1]) as file:
        settings = json.load(file)
    guard = Guard(settings, os.path.dirname(sys.argv[1]))
    if sys.platform != "win32":
        if settings["home"]:
            guard.mirror_home(settings["home"], settings["mirrored"])
        if settings["project"]:
            guard.enter_project(settings["project"])
        guard.resolve_within_mirrors()
    own = settings["hidden_path"] + [folder for folder in sys.path if folder and guard.is_own(folder)]
    sys.path[:] = [folder for folder in sys.path if folder and folder not in own]
    if hasattr(sys, "addaudithook"):
        # Put the user's folders last, so that installed modules win. A module found only there is then refused.
        sys.path.extend(own)
        sys.addaudithook(guard.on_event)
    del sys.argv[:2]
    runpy.run_path(sys.argv[0])["main"](describe, *sys.argv[1:])


if __name__ == "__main__":
    main()
