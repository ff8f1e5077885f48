"""A project whose programs may have smoke runs, and releases of a library that only a run can tell apart."""

from support.toy_stack import wheel
from support.user import alarms


class SmokeProject:
    def __init__(self, user, venv):
        self.user, self.venv, self.folder = user, venv, venv.prefix.parent
        self._wheels = user.folder / "releases"
        self._wheels.mkdir()

    def install(self, version, code="", name="lib"):
        """Installs a release of a module with this code."""
        self.install_all(version, {name: code})

    def install_all(self, version, codes):
        for name, code in codes.items():
            wheel(self._wheels, name, version, {f"{name}.py": code.encode()})
        self.venv.install(*(self._wheels / f"{name}-{version}-py3-none-any.whl" for name in codes))

    def allow(self, smoke="'auto'", seconds=20):
        self.user.configure(f"[environment.'{self.venv.prefix}']\nsmoke = {smoke}\nsmoke_seconds = {seconds}\n")

    def save(self):
        assert self.user.call("save", self.venv.prefix)[0] == 0

    def check(self, *flags):
        return self.user.check(self.venv, *flags)

    def titles(self, *flags):
        return [finding["title"] for finding in alarms(self.check(*flags))]

    def upgrade_under(self, script, before="ANSWER = 1", after="ANSWER = 2"):
        """Saves the project with one release, and installs the next."""
        self.venv.write("train.py", f"import lib\n{script}")
        self.install("1.0", before)
        self.save()
        self.install("2.0", after)
