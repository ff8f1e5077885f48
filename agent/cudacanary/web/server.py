"""Serve the page on loopback for as long as a tab has it open."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from cheroot import wsgi
from markupsafe import Markup

from cudacanary.desktop.launch import readable_by_browser
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.system.files.folders import write_private
from cudacanary.web.application import Application, Tabs
from cudacanary.web.jobs import remove_old_jobs
from cudacanary.workflows.context import Context

_LOOPBACK = "127.0.0.1"
# A browser may be slow to start.
_FIRST_TAB_S = 120


class Server:
    def __init__(self, context: Context, route: str, port: int) -> None:
        """Listen on a port, or on any free one for 0. `route` is the first screen. Raises CanaryError."""
        self._folders, self._tabs, secret = context.folders, Tabs(), secrets.token_urlsafe(32)
        remove_old_jobs(context.folders)
        os.environ.pop("LISTEN_PID", None)  # with it, cheroot would serve on a socket that systemd gave to an ancestor
        self._server = wsgi.Server((_LOOPBACK, port), Application(context, secret, self._tabs), shutdown_timeout=1)
        try:
            self._server.prepare()
        except OSError as error:
            raise CanaryError(say("cannot listen on port {port}: {reason}", port=port, reason=error)) from error
        # A browser never sends the part after the #, so the secret is in no request line and no Referer.
        self.address = f"http://{_LOOPBACK}:{self._server.bind_addr[1]}/#{secret}{route}"
        self._entrance: Path | None = None

    def entrance(self) -> Path:
        """Write a private file that leads to the page, since other users can read a browser's command line."""
        self._folders.create_state()
        self._entrance = readable_by_browser(self._folders.state / f"open-{os.getpid()}.html")
        page = Markup('<!doctype html><meta http-equiv="refresh" content="0;url={0}"><a href="{0}">cudacanary</a>')
        write_private(self._entrance, page.format(self.address))
        return self._entrance

    def run(self) -> None:
        """Serve until the last tab has closed. If a browser was sent to the entrance and never comes, give up."""
        deadline = time.monotonic() + _FIRST_TAB_S
        with self._serving():
            while not self._tabs.has_had_one and not (self._entrance and time.monotonic() > deadline):
                time.sleep(0.1)
            self._remove_entrance()
            while self._tabs.is_any_open():
                time.sleep(0.5)

    @contextlib.contextmanager
    def _serving(self) -> Iterator[None]:
        threading.Thread(target=self._server.serve, daemon=True).start()
        try:
            yield
        finally:
            self._remove_entrance()
            self._server.stop()

    def _remove_entrance(self) -> None:
        with contextlib.suppress(OSError):
            if self._entrance:
                self._entrance.unlink()
