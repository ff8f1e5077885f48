"""`cudacanary open`, and the hidden command that runs one of the page's jobs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from cudacanary.cli.group import dispatch, negative_flag, option, subcommand
from cudacanary.cli.terminal_dialog import command_context, end_cleanly_on_sigterm
from cudacanary.desktop.launch import has_browser, open_page, start_detached
from cudacanary.errors import CanaryError
from cudacanary.messages import say, verbatim
from cudacanary.presentation.terminal import complain
from cudacanary.system.files.folders import leave_working_folder
from cudacanary.system.processes.own_process import own_command


@subcommand(say("Open the live page, where all else can be done with the mouse."), name="open")
@click.argument("env", metavar="[ENV]", required=False)
@negative_flag("--no-browser", "browser", help=say("Print the page's address, and stay until its last tab closes."))
@option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help=say("Listen on this port of loopback."))
@click.option("--browser", "needs_browser", is_flag=True, hidden=True)
@click.option("--start", multiple=True, hidden=True)
@click.option("--screen", default="", hidden=True)
@click.option("--serve", is_flag=True, hidden=True)
def open_live_page(
    env: str | None, port: int, start: Sequence[str], screen: str, *, browser: bool, needs_browser: bool, serve: bool
) -> int:
    if needs_browser or (browser and has_browser() and not serve):
        words = [f"--port={port}", f"--screen={screen}", *(f"--start={word}" for word in start)]
        _open_in_browser([*words, *(["--", env] if env else [])])
    else:
        _serve(env, port, start, screen, for_browser=serve)
    return 0


def _open_in_browser(words: Sequence[str]) -> None:
    """Start the server in a process of its own, and send the browser to it."""
    argv = own_command("open", "--serve", *words, windowless=True)
    server = start_detached(argv, cwd=None, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert server.stdout
    last = b""
    for line in server.stdout:
        if line.startswith(b"file:"):
            if open_page(line.decode().strip()):
                return
            server.terminate()
            raise CanaryError(say("no browser could be opened. `cudacanary open --no-browser` prints an address"))
        last = line
    raise CanaryError(verbatim(last.decode(errors="replace").strip().removeprefix("cudacanary: ")))


def _serve(env: str | None, port: int, start: Sequence[str], screen: str, *, for_browser: bool) -> None:
    from cudacanary.web.actions import run_command
    from cudacanary.web.screens import route_of
    from cudacanary.web.server import Server

    context = command_context()
    route = route_of(context.id_of(env)) if env else f"/{screen}"
    end_cleanly_on_sigterm()
    server = Server(context, route, port)
    leave_working_folder(context.folders)
    if start:
        run_command(context, start)
    print(server.entrance().as_uri() if for_browser else server.address, flush=True)
    if for_browser:  # nobody reads the pipe any more
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    else:
        complain(say("that address is secret. It works until its last tab is closed, or until Ctrl+C"))
    server.run()


@click.command(hidden=True)
@click.argument("folder", type=Path)
def job(folder: Path) -> int:
    from cudacanary.web.job_dialog import run_job
    from cudacanary.web.jobs import Job

    run_job(Job(folder), dispatch)
    return 0
