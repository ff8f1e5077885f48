"""`cudacanary undo --variables`: take back what `fix` has made of the user's variables on Windows."""

from cudacanary.cli.context import Context
from cudacanary.cli.conversation import Conversation
from cudacanary.errors import CanaryError
from cudacanary.model.fix import VariableChange
from cudacanary.repair.user_variables import edits_for, take_back
from cudacanary.sentences import undo as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message


def undo_variables(word: str, *, yes: bool) -> int:
    context = Context()
    talk = Conversation(context, word, yes=yes, probe=False)
    if not (edits := edits_for(talk.known.id, context.folders)):
        raise CanaryError(say.NO_VARIABLES_SET(name=talk.name))
    talk.section(say.VARIABLES_WILL_RETURN(), (_described(edit.change) for edit in edits))
    if talk.agrees(say.GO_AHEAD(), say.NO_TERMINAL()):
        for edit in edits:
            if not take_back(edit, context.variables, context.folders):
                talk.terminal.line((say.SET_ANEW(variable=edit.change.name), "bold yellow"))
        talk.terminal.line(say.VARIABLES_ARE_BACK())
    return 0


def _described(change: VariableChange) -> Message:
    if change.add:
        return say.GOT_ENTRY(variable=change.name, value=change.add)
    return say.LOST_ENTRIES(variable=change.name, entries=listing(change.remove))
