"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import os
from pathlib import Path

import click

from cudacanary import __version__
from cudacanary.cli.help_text import GroupedCommands, text, translate_click
from cudacanary.errors import CanaryError
from cudacanary.sentences import commands as say
from cudacanary.sentences import help as about

translate_click()
# After \b, click keeps the lines of a paragraph as they are.
_REHEARSE_EXAMPLES = """\b
cudacanary try ml -- uv sync --upgrade
cudacanary try ml -- --upgrade torch"""
_SHELL_HOOK_EXAMPLES = """\b
~/.bashrc:      eval "$(cudacanary shell-hook bash)"
~/.zshrc:       eval "$(cudacanary shell-hook zsh)"
config.fish:    cudacanary shell-hook fish | source
$PROFILE:       cudacanary shell-hook powershell | Out-String | Invoke-Expression"""

_json = click.option("--json", "as_json", is_flag=True, help=text(about.JSON))
_gpu = click.option("--gpu", metavar="GPU", help=text(about.GPU))
_driver = click.option("--driver", metavar="VERSION", help=text(about.DRIVER))
_no_probe = click.option("--no-probe", is_flag=True, help=text(about.NO_PROBE))


@click.group(
    cls=GroupedCommands,
    context_settings={"help_option_names": ["-h", "--help"]},
    help=text(about.CLI, about.CLI_MORE, about.CLI_STATUS),
)
@click.version_option(__version__, prog_name="cudacanary")
def cli() -> None:
    pass


@cli.command(help=text(about.CHECK))
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@_json
@_no_probe
@click.option("--require-gpu", is_flag=True, help=text(about.CHECK_REQUIRE_GPU))
@_gpu
@_driver
def check(
    environments: tuple[str, ...], as_json: bool, no_probe: bool, require_gpu: bool, gpu: str | None, driver: str | None
) -> int:
    if require_gpu and (gpu, driver) != (None, None):
        raise click.UsageError(text(say.DESCRIBED_HAS_NO_TEST))
    from cudacanary.cli.check import check

    return check(environments, gpu, driver, as_json=as_json, probe=not no_probe, require_gpu=require_gpu)


@cli.command(help=text(about.ADVISE, about.ADVISE_MORE))
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@_gpu
@_driver
@click.option("--python", metavar="VERSION", help=text(about.ADVISE_PYTHON))
@click.option("--uv", is_flag=True, help=text(about.ADVISE_UV))
@_json
def advise(
    packages: tuple[str, ...], gpu: str | None, driver: str | None, python: str | None, uv: bool, as_json: bool
) -> int:
    from cudacanary.cli.advise import advise

    return advise(packages, gpu, driver, python, uv=uv, as_json=as_json)


@cli.command(help=text(about.COMPARE, about.COMPARE_MORE))
@click.argument("environment", metavar="ENV")
@click.argument("other")
@_json
def compare(environment: str, other: str, as_json: bool) -> int:
    from cudacanary.cli.compare import compare

    return compare(environment, other, as_json=as_json)


@cli.command(help=text(about.EXPLAIN, about.EXPLAIN_MORE))
@click.argument("file", metavar="[FILE]", type=Path, required=False)
@click.option("--env", "environment", metavar="ENV", help=text(about.EXPLAIN_ENV))
@_json
@_no_probe
def explain(file: Path | None, environment: str | None, as_json: bool, no_probe: bool) -> int:
    from cudacanary.cli.explain import explain

    return explain(file, environment, as_json=as_json, probe=not no_probe)


@cli.command(help=text(about.WHY, about.WHY_MORE))
@click.argument("environment", metavar="ENV")
@click.argument("library")
def why(environment: str, library: str) -> int:
    from cudacanary.cli.why import why

    return why(environment, library)


@cli.command(help=text(about.FIX))
@click.argument("environment", metavar="ENV")
@click.option("--yes", "-y", is_flag=True, help=text(about.FIX_YES))
@click.option("--rollback", is_flag=True, help=text(about.FIX_ROLLBACK))
@click.option("--set-variables", is_flag=True, help=text(about.FIX_SET_VARIABLES))
@_no_probe
@click.option("--window", is_flag=True, hidden=True)
def fix(environment: str, yes: bool, rollback: bool, set_variables: bool, no_probe: bool, window: bool) -> int:
    from cudacanary.cli.repair import fix

    return fix(environment, yes, rollback, set_variables, no_probe, window)


@cli.command(help=text(about.SAVE))
@click.argument("environment", metavar="ENV")
@_json
@_no_probe
def save(environment: str, as_json: bool, no_probe: bool) -> int:
    from cudacanary.cli.save import save

    return save(environment, as_json=as_json, probe=not no_probe)


@cli.command(help=text(about.UNDO))
@click.argument("environment", metavar="ENV")
@click.option("--to", type=click.IntRange(1, 1 << 62), metavar="N", help=text(about.UNDO_TO))
@click.option("--yes", "-y", is_flag=True, help=text(about.UNDO_YES))
@click.option("--variables", is_flag=True, help=text(about.UNDO_VARIABLES))
@_json
@_no_probe
@click.option("--window", is_flag=True, hidden=True)
def undo(
    environment: str, to: int | None, yes: bool, variables: bool, as_json: bool, no_probe: bool, window: bool
) -> int:
    if variables and (to or as_json):
        raise click.UsageError(text(say.VARIABLES_ALONE))
    from cudacanary.cli.repair import undo

    return undo(environment, to, yes, variables, as_json, no_probe, window)


@cli.command("try", help=text(about.REHEARSE, about.REHEARSE_MORE), epilog=_REHEARSE_EXAMPLES)
@click.argument("environment", metavar="ENV")
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
@_json
@_no_probe
def rehearse(environment: str, arguments: tuple[str, ...], as_json: bool, no_probe: bool) -> int:
    from cudacanary.cli.rehearse import rehearse

    return rehearse(environment, arguments, as_json=as_json, probe=not no_probe)


@cli.command(help=text(about.RUN))
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@click.option("--no-tray", is_flag=True, help=text(about.RUN_NO_TRAY))
@click.option("--home", metavar="FOLDER", help=text(about.RUN_HOME))
@click.option("--restart", is_flag=True, help=text(about.RUN_RESTART))
def run(environments: tuple[str, ...], no_tray: bool, home: str | None, restart: bool) -> int:
    if home:
        os.environ["CUDACANARY_HOME"] = home
    if restart:
        from cudacanary.desktop.startup.restarting import keep_running
        from cudacanary.system.own_command import run_command

        return keep_running(run_command(environments, tray=not no_tray))
    from cudacanary.cli.run import run

    return run(environments, tray=not no_tray)


@cli.command(help=text(about.STATUS))
@_json
def status(as_json: bool) -> int:
    from cudacanary.cli.status import status

    return status(as_json=as_json)


@cli.command(help=text(about.HISTORY))
@click.argument("environment", metavar="[ENV]", required=False)
@_json
def history(environment: str | None, as_json: bool) -> int:
    from cudacanary.cli.history import history

    return history(environment, as_json=as_json)


@cli.command(help=text(about.STOP))
def stop() -> int:
    from cudacanary.cli.control import stop

    return stop()


@cli.command(help=text(about.PAUSE))
@click.argument("duration", required=False)
def pause(duration: str | None) -> int:
    from cudacanary.cli.control import pause

    return pause(duration)


@cli.command(help=text(about.RESUME))
def resume() -> int:
    from cudacanary.cli.control import resume

    return resume()


@cli.command("list", help=text(about.LIST_ENVIRONMENTS))
@_json
def list_environments(as_json: bool) -> int:
    from cudacanary.cli.environments import list_environments

    return list_environments(as_json=as_json)


@cli.command(help=text(about.ADD))
@click.argument("environment", metavar="[ENV]", required=False)
@click.option("--project", type=Path, metavar="FOLDER", help=text(about.ADD_PROJECT))
@click.option("--import", "imports", multiple=True, metavar="NAME", help=text(about.ADD_IMPORT))
@click.option("--test", metavar="COMMAND", help=text(about.ADD_TEST))
@click.option("--all", "everything", is_flag=True, help=text(about.ADD_ALL))
def add(
    environment: str | None, project: Path | None, imports: tuple[str, ...], test: str | None, everything: bool
) -> int:
    from cudacanary.cli.environments import add, add_all

    if environment is not None and not everything:
        return add(environment, project=project, imports=imports, test=test)
    if not everything or environment or project or imports or test:
        raise click.UsageError(text(say.ENV_OR_ALL))
    return add_all()


@cli.command(help=text(about.ACCEPT))
@click.argument("environment", metavar="ENV")
def accept(environment: str) -> int:
    from cudacanary.cli.accept import accept

    return accept(environment)


@cli.command(help=text(about.REMOVE))
@click.argument("environment", metavar="ENV")
def remove(environment: str) -> int:
    from cudacanary.cli.environments import remove

    return remove(environment)


@cli.command(help=text(about.SETTINGS))
def settings() -> int:
    from cudacanary.cli.environments import open_settings

    return open_settings()


@cli.command(help=text(about.REPORT))
@click.argument("environment", metavar="[ENV]", required=False)
@click.option("--output", "-o", type=Path, metavar="FILE", help=text(about.REPORT_OUTPUT))
@click.option("--markdown", is_flag=True, help=text(about.REPORT_MARKDOWN))
@click.option("--english", is_flag=True, help=text(about.REPORT_ENGLISH))
@click.option("--from-agent", is_flag=True, help=text(about.REPORT_FROM_AGENT))
@_no_probe
def report(
    environment: str | None, output: Path | None, markdown: bool, english: bool, from_agent: bool, no_probe: bool
) -> int:
    from cudacanary.cli.page import report

    return report(environment, output, markdown=markdown, english=english, from_agent=from_agent, probe=not no_probe)


@cli.group(help=text(about.SERVICE))
def service() -> None:
    pass


@service.command("install", help=text(about.SERVICE_INSTALL))
@click.option("--systemd", is_flag=True, help=text(about.SERVICE_INSTALL_SYSTEMD))
@click.option("--no-start", is_flag=True, help=text(about.SERVICE_INSTALL_NO_START))
def service_install(systemd: bool, no_start: bool) -> int:
    from cudacanary.cli.service import install

    return install(systemd=systemd, start=not no_start)


@service.command("uninstall", help=text(about.SERVICE_UNINSTALL))
@click.option("--no-stop", is_flag=True, help=text(about.SERVICE_UNINSTALL_NO_STOP))
def service_uninstall(no_stop: bool) -> int:
    from cudacanary.cli.service import uninstall

    return uninstall(stop=not no_stop)


@service.command("status", help=text(about.SERVICE_STATUS))
def service_status() -> int:
    from cudacanary.cli.service import status

    return status()


@cli.command("test-alert", help=text(about.TEST_ALERT))
def test_alert() -> int:
    from cudacanary.cli.control import test_alert

    return test_alert()


@cli.command("shell-hook", help=text(about.SHELL_HOOK), epilog=_SHELL_HOOK_EXAMPLES)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"], case_sensitive=False))
def shell_hook(shell: str) -> int:
    from cudacanary.cli.shell_hook import shell_hook

    return shell_hook(shell)


@cli.command(hidden=True)
@click.option("--folder", type=Path, required=True)
def news(folder: Path) -> int:
    """Show the notices that wait for a prompt. The shell's hook calls this."""
    from cudacanary.cli.shell_hook import show_news

    return show_news(folder)


def dispatch() -> int:
    try:
        return int(cli.main(prog_name="cudacanary", standalone_mode=False, windows_expand_args=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        help = f"{error.ctx.command_path if error.ctx else 'cudacanary'} --help"
        raise CanaryError(say.BAD_USAGE(error=error.format_message(), help=help)) from error
    except click.Abort:
        return 130
