"""Who the live page lets in, and when it listens."""

import contextlib
import functools
import http.client
import http.server
import socket
import socketserver
import stat
import threading
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from support.browser import address_in
from support.tools import wait_for

PAUSE = "arguments=%5B%22pause%22%5D"


def ask(port, method, path, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/x-www-form-urlencoded", **headers})
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


@contextlib.contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_request_needs_the_secret_a_loopback_name_and_the_pages_origin(page, user, ml):
    address = urlsplit(page.serve(ml.prefix))
    port, secret = address.port, address.fragment.partition("/")[0]
    right = {"Authorization": f"Bearer {secret}", "Origin": f"http://127.0.0.1:{port}"}
    listening = [each.laddr for each in psutil.Process(page.server.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]

    status, shell, headers = ask(port, "GET", "/")
    assert (status, secret in shell, str(user.folder) in shell, headers["Set-Cookie"]) == (200, False, False, None)
    assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
    rebound = f"rebound.test:{port}"
    for wrong in (
        {"Authorization": ""},
        {"Authorization": f"Bearer {secret[:-1]}"},
        {"Authorization": "Bearer é"},
        {"Host": rebound, "Origin": f"http://{rebound}"},
        {"Host": f"localhost.{rebound}", "Origin": f"http://localhost.{rebound}"},
    ):
        assert ask(port, "GET", "/screen?tab=1&route=/", **right | wrong)[:2] == (403, "Forbidden"), wrong
        assert ask(port, "POST", "/run", PAUSE, **right | wrong)[0] == 403, wrong
    for origin in ("", "null", f"http://127.0.0.1:{port + 1}", "http://example.org"):
        assert ask(port, "POST", "/run", PAUSE, **right | {"Origin": origin})[0] == 403
    assert ask(port, "GET", f"/run?{PAUSE}", **right)[0] == 403
    assert ask(port, "GET", "/icons/../../config/default.toml")[0] == 403
    assert "does not run" in ask(port, "POST", "/run", PAUSE.replace("pause", "run"), **right)[1]
    assert not (user.state / "paused").exists()
    assert ask(port, "POST", "/run", PAUSE, **right)[0] == 200
    assert (user.state / "paused").exists()


def test_another_web_page_and_a_name_that_resolves_to_loopback_get_nothing(page, user):
    address, browser = page.serve(), page.browser
    origin, _, secret = address.removesuffix("/").partition("/#")
    browser.get(address.replace("127.0.0.1", "rebound.test"))
    assert page.text() == "Forbidden"
    browser.get(origin)
    page.shows("no longer connected")
    browser.get(address)
    page.shows("Environments")
    assert secret not in browser.current_url

    (user.home / "index.html").write_text(f"<iframe src='{origin}'></iframe>")
    with serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=user.home)) as port:
        browser.switch_to.new_window()
        browser.get(f"http://127.0.0.1:{port}/")
        # Even with the secret, which it cannot read.
        attempts = """const [origin, secret, body, done] = arguments;
            const headers = {Authorization: `Bearer ${secret}`};
            const options = {method: "POST", body: new URLSearchParams(body), headers};
            Promise.allSettled([fetch(`${origin}/run`, options), fetch(`${origin}/run`, {...options, mode: "no-cors"})])
                .then(() => done([localStorage.secret, document.cookie]))"""
        assert browser.execute_async_script(attempts, origin, secret, PAUSE) == [None, ""]
        assert any("frame-ancestors" in each["message"] for each in browser.get_log("browser"))
        browser.close()
        browser.switch_to.window(browser.window_handles[0])
    assert not (user.state / "paused").exists()


def test_it_works_through_a_tunnel_from_another_port(page, user):
    address = urlsplit(page.serve())

    def carry(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def tunnel(client, *_):
        with socket.create_connection(("127.0.0.1", address.port)) as server:
            threading.Thread(target=carry, args=[client, server], daemon=True).start()
            carry(server, client)

    with serving(tunnel) as port:
        page.browser.get(f"http://localhost:{port}/#{address.fragment}settings")
        page.fill("keep_gb", 3)
        page.click("Save")
        page.shows("Saved.")
    assert "keep_gb = 3.0" in (user.state / "config.toml").read_text()


def test_the_browser_gets_a_private_file_and_the_server_ends_with_the_last_tab(page, user):
    opened = user.stand_in_for("browser")
    user.variables["BROWSER"] = "browser"
    assert user.run("open").returncode == 0
    entrance = Path(opened()[0].removeprefix("file://"))
    address = urlsplit(address_in(entrance))
    server = psutil.Process(int(entrance.stem.partition("-")[2]))
    assert stat.S_IMODE(entrance.stat().st_mode) == 0o600
    assert address.fragment[:20] not in f"{opened()} {server.cmdline()} {server.environ()}"
    page.browser.get(opened()[0])
    page.shows("No GPU environment found")
    wait_for(lambda: not entrance.exists())
    page.browser.refresh()
    page.shows("No GPU environment found")
    page.browser.get("about:blank")
    wait_for(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    with pytest.raises(ConnectionRefusedError):
        ask(address.port, "GET", "/")


def test_a_mistake_is_reported_by_the_command_and_leaves_no_server(user):
    user.variables["BROWSER"] = "false"
    assert "no environment is called nothing" in user.run("open", "nothing").stderr
    assert "no browser could be opened" in user.run("open").stderr
    wait_for(lambda: not list(user.state.glob("open-*")))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on port" in user.run("open", "--port", taken.getsockname()[1]).stderr
