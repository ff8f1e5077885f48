"""What the page's buttons and forms do. Each returns the screen to go to, or words to show, or nothing."""

import os
from collections.abc import Callable, Mapping, Sequence

from cudacanary.codec import from_json
from cudacanary.desktop.launch import run_without_window
from cudacanary.errors import CanaryError
from cudacanary.messages import Message, say, verbatim
from cudacanary.system.processes.quoting import command_words
from cudacanary.system.settings import as_path
from cudacanary.system.settings.editor import edit_list, edit_values
from cudacanary.web.jobs import PASTED, StartedJob, Task, start_job
from cudacanary.web.screens import route_of
from cudacanary.workflows.context import Context

Form = Mapping[str, str]
Outcome = str | Message | None

_JOBS = ("fix", "undo", "upgrade", "try", "accept", "check")
"""The commands that take time or ask. The environment is their first argument."""
_QUICK = ("add", "remove", "pause", "resume", "service", "settings")


def run_command(context: Context, arguments: Sequence[str], folder: str | None = None) -> str | None:
    """Start a cudacanary command, and return the screen that shows it, if any. Raises CanaryError."""
    if (command := arguments[0]) in _JOBS:
        return start_job(context.folders, route_of(arguments[1]), Task(tuple(arguments), arguments[1], folder))
    if command == "advise":
        return start_job(context.folders, "/install", Task(tuple(arguments), arguments[2]))
    if command not in _QUICK:
        raise CanaryError(say("the page does not run `{command}`", command=command))
    if (reason := run_without_window(arguments)) is not None:
        raise CanaryError(verbatim(reason.removeprefix("cudacanary: ")))
    return None


def _run(context: Context, form: Form) -> Outcome:
    """Run a button's command. A form adds the `words` that the user has typed."""
    arguments, folder = from_json(list[str], form["arguments"]), form.get("folder")
    if folder and not os.path.isdir(folder := str(as_path(folder))):
        raise CanaryError(say("{path} is not a folder", path=folder))
    screen = run_command(context, [*arguments, *command_words(form.get("words", ""))], folder)
    return screen or form.get("then")


def _steer(context: Context, form: Form) -> Outcome:
    """Answer, cancel or close a job."""
    for job in (each for each in StartedJob.all(context.folders) if each.id == form["job"]):
        if form["do"] in ("yes", "no"):
            job.answer(int(form["question"]), yes=form["do"] == "yes")
        elif form["do"] == "cancel":
            job.cancel()
        else:
            job.remove()
    return None


def _explain(context: Context, form: Form) -> Outcome:
    if not form["text"].strip():
        raise CanaryError(say("paste the error first"))
    id = from_json(str, form["environment"]) if form.get("environment") else None
    task = Task(("explain", PASTED, *(["--env", id] if id else [])), id)
    return start_job(context.folders, "/explain", task, form["text"])


def _install(context: Context, form: Form) -> Outcome:
    packages = command_words(f"{form['framework']} {form['others']}")
    place = from_json(str, form["environment"]) if form["environment"] else str(as_path(form["folder"]))
    if not packages:
        raise CanaryError(say("name a package"))
    return run_command(context, ["advise", "--into", place, "--", *packages])


def _list_folder(context: Context, form: Form) -> Outcome:
    """Put a folder on the list of those to search or to ignore, or take an entry off one."""
    key, entry = "ignore" if form["list"] == "ignore" else "project_roots", from_json(str, form["entry"])
    is_adding = form["do"] == "add"
    if is_adding and key == "ignore":  # an environment that was added is watched even inside an ignored folder
        edit_list(context.folders.settings, "environments", drop=lambda each: as_path(each).is_relative_to(entry))
    edit_list(context.folders.settings, key, drop=lambda each: each == entry, append=[entry] * is_adding)
    return say("Saved.")


def _save_settings(context: Context, form: Form) -> Outcome:
    values: dict[str, str | float | bool] = {"search_home": "search_home" in form}
    values |= {key: form[key].strip() for key in ("language", "probe", "package_mirror", "pytorch_mirror")}
    try:
        values["keep_gb"] = float(form["keep_gb"])
    except ValueError:
        values["keep_gb"] = form["keep_gb"]  # which the settings refuse in their own words
    settings = context.settings
    edit_values(context.folders.settings, {key: each for key, each in values.items() if each != getattr(settings, key)})
    return say("Saved.")


ACTIONS: dict[str, Callable[[Context, Form], Outcome]] = {
    "/run": _run,
    "/job": _steer,
    "/explain": _explain,
    "/install": _install,
    "/folder": _list_folder,
    "/settings": _save_settings,
}
