"""A notice in the XML of Windows' toasts."""

from xml.etree.ElementTree import Element, SubElement, tostring

from msgspec.structs import replace

from cudacanary.desktop.windows.balloon import balloon
from cudacanary.desktop.windows.registration import SCHEME
from cudacanary.model.report import Status
from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.sentences import agent as say
from cudacanary.system.resources import data_file

# Windows would take such a text for a data binding or the name of a resource.
_SPECIAL_STARTS, _ZERO_WIDTH_SPACE = ("{", "ms-resource:"), "\u200b"


def toast_xml(notice: Notice, report_link: str | None, undo_link: str | None) -> str:
    # Without a COM server only links work. One that leads nowhere makes a click dismiss the toast.
    toast = Element("toast", activationType="protocol", launch=report_link or f"{SCHEME}:")
    binding = SubElement(SubElement(toast, "visual"), "binding", template="ToastGeneric")
    # Buttons take the place of the commands. The room is a balloon's: two lines of title and four of text.
    title, body = balloon(replace(notice, command=(), undo=()))
    for text in (title, *body.split("\n", 1)):
        SubElement(binding, "text").text = _ZERO_WIDTH_SPACE * text.lower().startswith(_SPECIAL_STARTS) + text
    picture = data_file("icons", f"{notice.status}.png")
    SubElement(binding, "image", placement="appLogoOverride", src=f"file:///{picture}")
    offered = ((notice.click_label, report_link), (say.UNDO_UPGRADE(), undo_link))
    if buttons := [(label, link) for label, link in offered if link]:
        actions = SubElement(toast, "actions")
        for label, link in buttons:
            SubElement(actions, "action", content=translated(label), activationType="protocol", arguments=link)
        if notice.status is Status.BROKEN:  # it stays on screen until it is seen, which needs a button
            toast.set("scenario", "reminder")
    return tostring(toast, encoding="unicode")
