"""The page's WSGI application: who is let in, and which request goes where.

The first request gets a shell without data. Its script then asks for each screen with the secret in a header. A cookie
would not do, since a browser sends it to every port on loopback.
"""

import hmac
import re
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from werkzeug.exceptions import Forbidden, HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response

from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.presentation import page
from cudacanary.presentation.language import translated
from cudacanary.system.files.resources import data_file
from cudacanary.text import megabytes, printable
from cudacanary.web.actions import ACTIONS
from cudacanary.web.screens import Screens, as_sentence
from cudacanary.workflows.context import Context

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIEnvironment

# Any port, since an SSH tunnel may have another. Any other name may be a stranger's that resolves to loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_REQUEST = 16 << 20
_SHARED, _OWN = Path(page.__file__).parent, Path(__file__).with_name("static")
# The types are given, because Windows takes them from the registry, where .js is often plain text.
_FILES = {
    "/report.css": (_SHARED / "report.css", "text/css"),
    "/report.js": (_SHARED / "report.js", "text/javascript"),
    "/page.css": (_OWN / "page.css", "text/css"),
    "/page.js": (_OWN / "page.js", "text/javascript"),
    **{f"/icons/{icon.name}": (icon, "image/png") for icon in data_file("icons", "").glob("*.png")},
}
# A browser lets a hidden tab ask only once a minute. A tab that has left may only be reloading.
_SILENCE_S, _RELOAD_S = 150, 3


class Tabs:
    """The tabs that have the page open."""

    def __init__(self) -> None:
        self._expiries: dict[str, float] = {}

    @property
    def has_had_one(self) -> bool:
        return bool(self._expiries)

    def heard_from(self, tab: str, *, is_leaving: bool = False) -> None:
        self._expiries[tab] = time.monotonic() + (_RELOAD_S if is_leaving else _SILENCE_S)

    def is_any_open(self) -> bool:
        return max(self._expiries.copy().values(), default=0) > time.monotonic()


class _Request(Request):
    max_content_length = max_form_memory_size = _LARGEST_REQUEST


class Application:
    def __init__(self, context: Context, secret: str, tabs: Tabs) -> None:
        self._context, self._secret, self._tabs = context, secret, tabs
        self._screens, self._rendering = Screens(context), threading.Lock()

    def __call__(self, environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        try:
            response = self._respond(_Request(environ))
        except HTTPException as error:
            response = Response(error.name, error.code, mimetype="text/plain")
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _respond(self, request: Request) -> Response:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host):
            raise Forbidden
        if request.method == "GET" and request.path in _FILES:
            return send_file(_FILES[request.path][0], request.environ, _FILES[request.path][1])
        if request.method == "GET" and request.path == "/":
            with self._rendering:
                return Response(self._screens.shell(), mimetype="text/html")
        given = request.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {self._secret}".encode()):
            raise Forbidden
        if request.method == "GET" and request.path == "/screen":
            self._tabs.heard_from(request.args["tab"])
            return self._screen(request.args["route"], request.args.get("version"))
        if request.method != "POST" or request.headers.get("Origin") != f"http://{host}":
            raise Forbidden
        return Response(to_json(self._act(request)), mimetype="application/json")

    def _screen(self, route: str, known_version: str | None) -> Response:
        with self._rendering:  # the language belongs to the whole process
            if (version := self._screens.version()) == known_version:
                return Response(status=204)
            return Response(
                to_json({"version": version, "html": self._screens.render(route)}), mimetype="application/json"
            )

    def _act(self, request: Request) -> dict[str, str]:
        """Carry out an action, and return the screen to go to, or the words to show."""
        if request.path == "/leave":
            self._tabs.heard_from(request.form["tab"], is_leaving=True)
            return {}
        if not (action := ACTIONS.get(request.path)):
            raise NotFound
        try:
            outcome = action(self._context.afresh(), request.form)
        except RequestEntityTooLarge:
            problem: object = say("that is more than {size}, so paste only its end", size=megabytes(_LARGEST_REQUEST))
        except (CanaryError, OSError) as error:
            problem = error
        else:
            return {"route": outcome} if isinstance(outcome, str) else {"done": translated(outcome or "")}
        return {"error": printable(as_sentence(problem))}
