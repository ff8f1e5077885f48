"""The answer of `explain` as JSON: the ordinary report, and one more key."""

from typing import Any

from cudacanary.codec import from_json, to_json
from cudacanary.explaining.answer import Answer
from cudacanary.model.report_json import report_to_json
from cudacanary.sentences import explain as say


def answer_to_json(answer: Answer) -> str:
    error = answer.error
    explanation = {
        "error": error.headline,
        "raised_in": error.raised_in and error.raised_in.path,
        "libraries": error.libraries,
        "symbol": error.symbol,
        "module": error.module,
        "site_packages": next(iter(error.sites), None),
        "place": answer.whereabouts.place,
        "about_the_stack": answer.is_about_the_stack,
        "finding": answer.finding and answer.finding.kind,
        "likely_causes": [{"id": kind, "summary": str(say.CAUSES[kind]())} for kind in answer.guesses],
    }
    return to_json(from_json(dict[str, Any], report_to_json(answer.report)) | {"explanation": explanation}, indent=2)
