"""The `cudacanary` command: the list of its subcommands, the options that they share, and translated help."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from click import core, decorators, exceptions, formatting, parser, termui, types

from cudacanary import __version__
from cudacanary.errors import CanaryError
from cudacanary.messages import Message, say, say_plural
from cudacanary.presentation.language import catalog_of, language, translated

_F = TypeVar("_F", bound=Callable[..., Any])

# The sections of --help. Each maps a command's name to its "module:function" under commands/.
_SECTIONS = {
    say("Find out what is wrong"): {
        "open": "page:open_live_page",
        "check": "check:check",
        "explain": "explain:explain",
        "why": "why:why",
        "compare": "compare:compare",
        "report": "report:report",
        "history": "history:history",
    },
    say("Repair it"): {"fix": "repair:fix", "undo": "repair:undo", "accept": "repair:accept"},
    say("Before you install"): {
        "upgrade": "repair:upgrade",
        "advise": "advise:advise",
        "try": "try_install:try_install",
        "save": "repair:save",
    },
    say("Be told when it breaks"): {
        "service": "service:service",
        "status": "control:status",
        "pause": "control:pause",
        "resume": "control:resume",
        "run": "run:run",
        "stop": "control:stop",
        "test-alert": "control:test_alert",
        "shell-hook": "control:shell_hook",
    },
    say("Choose what is watched"): {
        "list": "environments:list_environments",
        "add": "environments:add",
        "remove": "environments:remove",
        "settings": "environments:open_settings",
    },
}
_COMMANDS = {name: place for section in _SECTIONS.values() for name, place in section.items()}
_HIDDEN_COMMANDS = {"news": "control:show_news", "job": "page:job"}
# click looks these up by itself. They are listed here so that they are in our catalogues.
CLICKS_OWN = (
    say("Usage:"),
    say("Options"),
    say("Commands"),
    say("Show this message and exit."),
    say("Show the version and exit."),
    say("Missing command."),
    say("Missing argument"),
    say("No such command {name!r}."),
    say("No such option {name!r}."),
    say_plural("Did you mean {possibility}?", "(Did you mean one of: {possibilities}?)", 1),
    say_plural("Got unexpected extra argument ({args})", "Got unexpected extra arguments ({args})", 1),
    say_plural("Option {name!r} requires an argument.", "Option {name!r} requires {nargs} arguments.", 1),
    say("Option {name!r} does not take a value."),
    say("Invalid value for {param_hint}: {message}"),
    say_plural("{value!r} is not {choice}.", "{value!r} is not one of {choices}.", 1),
    say("{value!r} is not a valid {number_type}."),
    say("{value} is not in the range {range}."),
    say("Choose from:\n\t{choices}"),
    say("Error: invalid input"),
)


class LazyGroup(click.Group):
    """A group that imports a command only when it is used, and lists its commands in sections."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        place = (_COMMANDS | _HIDDEN_COMMANDS).get(cmd_name)
        command: click.Command | None = pkgutil.resolve_name(f"cudacanary.cli.commands.{place}") if place else None
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in _SECTIONS.items():
            helps = {name: command.help or "" for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(text(heading)):
                formatter.write_dl([(name.ljust(width), help.partition("\n")[0]) for name, help in helps.items()])


def text(*paragraphs: Message) -> str:
    """Return help text in the user's language."""
    return "\n\n".join(map(translated, paragraphs))


def subcommand(*help: Message, name: str | None = None, epilog: str | None = None) -> Callable[[_F], click.Command]:
    """Declare a command whose help is these paragraphs, translated."""
    return click.command(name, help=text(*help), epilog=epilog)


def option(*names: str, help: Message, **attrs: Any) -> Callable[[_F], _F]:
    """Declare an option with translated help."""
    return click.option(*names, help=text(help), **attrs)


def flag(*names: str, help: Message) -> Callable[[_F], _F]:
    return option(*names, help=help, is_flag=True)


def negative_flag(*names: str, help: Message) -> Callable[[_F], _F]:
    """Declare a --no-something flag, whose parameter is True unless the flag is given."""
    return option(*names, help=help, flag_value=False, default=True)


# click's own gettext takes the language only from environment variables, which every child would then inherit.
if _catalog := catalog_of(language()):
    for _module in (core, decorators, exceptions, formatting, parser, termui, types):
        vars(_module).update(_=_catalog.gettext, ngettext=_catalog.ngettext)

json_option = flag("--json", "as_json", help=say("Print the report as JSON."))
gpu_option = option("--gpu", metavar="GPU", help=say("For this GPU: a compute capability such as 12.0, or a name."))
driver_option = option("--driver", metavar="VERSION", help=say("For this driver, such as 570.86."))
no_probe_option = negative_flag("--no-probe", "probe", help=say("Read files and ask the driver, but run no test."))


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    help=text(
        say("Says when, and why, an upgrade broke your GPU Python stack."),
        say("ENV is an environment's folder, its interpreter, its project's folder or its name."),
        say("The exit status is 0 if nothing is broken, 1 if something is, and 2 if the job could not be done."),
    ),
)
@click.version_option(__version__, prog_name="cudacanary")
def cli() -> None:
    pass


def dispatch(arguments: Sequence[str] | None = None, context: object = None) -> int:
    """Run the command that the arguments or sys.argv name, and return its exit status."""
    try:
        return int(
            cli.main(arguments, "cudacanary", standalone_mode=False, windows_expand_args=False, obj=context) or 0
        )
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        help = f"{error.ctx.command_path if error.ctx else 'cudacanary'} --help"
        raise CanaryError(say("{error} See `{help}`.", error=error.format_message(), help=help)) from error
    except click.Abort:
        return 130
