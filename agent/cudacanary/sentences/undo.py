"""What is said about kept files, and what `save` and `undo` say."""

from cudacanary.sentences.message import Plural, Sentence

# Why a state is not kept.
LEADS_OUTSIDE = Sentence("{path} lies outside the environment")
NO_PLACE = Sentence("you may write nowhere else on its drive")
NO_LINKS = Sentence("hard links to its files cannot be made: {reason}")
CANNOT_LINK = Sentence("cannot keep {path}: {reason}")
CANNOT_READ = Sentence("cannot read {path}: {reason}")
NO_ROOM = Sentence("its disk has {free} free, too little for an upgrade beside {size} of kept files")
YIELDED_TO_DISK = Sentence("its disk was nearly full, so its kept files made way")
YIELDED_TO_CAP = Sentence("the kept files held more than `keep_gb` allows")
TURNED_OFF = Sentence("`keep_gb` is 0 in the settings, so no files are kept")
CHANGED_MEANWHILE = Sentence("it changed while its files were being listed")
NOT_IN_HISTORY = Sentence("the history has no state of it")
KEPT_FILES_BUSY = Sentence("another cudacanary is still at work on the kept files")

NOT_SAVED = Sentence("{name} is not saved: {reason}")
SAVED = Sentence("Saved {name} as state {number}. Its files take space only once an upgrade replaces them.")
SAVED_BROKEN = Sentence("It is broken in this state: {title}")
TO_RETURN = Sentence("To return to it: {command}")

NOTHING_KEPT = Sentence("no earlier state of {name} is kept. The agent keeps them, and so does `cudacanary save`")
NOTHING_KEPT_BECAUSE = Sentence("no earlier state of {name} is kept: {reason}")
NOT_KEPT = Sentence("state {number} of {name} is not kept. The kept ones are {numbers}")
USE_THE_INDEX = Sentence("{reason:clause}. `{command}` goes back through the package index")
LIST_UNREADABLE = Sentence("the list of the files of state {number} cannot be read")
ALREADY_THERE = Sentence("{name} already has the files of state {number}.")
WILL_RETURN = Sentence("Undo returns {name} to state {number}, which was kept on {time}:")
OTHER_FILES = Sentence("{what} {release}: its earlier files")
COMES_BACK = Sentence("{what} {release} comes back")
GOES = Sentence("{what} {release} goes")
WILL_BE_FETCHED = Sentence("{files} of {package} changed after it was kept, and will be fetched from the index.")
CANNOT_BE_FETCHED = Sentence("{files} of {package} changed after it was kept, and no index has it.")
JOB = Sentence("{program} (process {pid})")
JOBS_RUNNING = Plural(
    "{jobs} is running from this environment. It may fail when it next imports something, so start it again.",
    "{jobs} are running from this environment. They may fail when they next import something, so start them again.",
)
GO_AHEAD = Sentence("Undo that?")
NO_TERMINAL = Sentence("there is no terminal to ask on; --yes goes ahead unasked")
OTHER_PYTHON = Sentence("that state's files are for Python {then}, and the environment now has Python {now}")
NEVER_LISTED = Sentence("{package} has no list of its files, so that package stays as it is.")
CANNOT_RESTORE = Sentence("{files} of {package} changed after it was kept, and could not be fetched from an index")
NO_LONGER_KEPT = Sentence("that state is no longer kept")
BEHIND_A_LINK = Sentence("{package} stays as it is, since {link} is a link to a folder outside the environment.")
WOULD_WRITE_THROUGH = Sentence(
    "an installer could write into the folder that {link} leads to. Replace that link by a copy of {package} first"
)
EDITS_STAY = Plural("Your edit of {package} stays: {files}", "Your edits of {package} stay: {files}")
EDITS_GO = Plural(
    "Your edit of {package} goes, and you get a copy of it: {files}",
    "Your edits of {package} go, and you get copies of them: {files}",
)
EDITS_RETURN = Plural(
    "{package} comes back with the edit that was made after it was kept: {files}",
    "{package} comes back with the edits that were made after it was kept: {files}",
)
BUILDS_ARE_SAVED = Plural(
    "{packages} may be on no index, so the state that has it is saved.",
    "{packages} may be on no index, so the state that has them is saved.",
)
SET_ASIDE = Plural(
    "A file that no package owns stood in the way, and is now {paths}",
    "Files that no package owns stood in the way, and are now {paths}",
)
WAITS_FOR_INSTALLER = Sentence("an undo of {name} was interrupted, and is finished once the installer there has ended")
TAKEN_BACK = Sentence("cannot write {path}: {reason:clause}. {name} is as it was before")
HALF_DONE = Sentence(
    "cannot write {path}: {reason:clause}. {name} is half restored, and cudacanary's next run carries on"
)
JOURNAL_UNREADABLE = Sentence("the journal of an interrupted undo cannot be read; run that `undo` again")
FINISHED_INTERRUPTED = Sentence("finished an undo of {name} that had been interrupted.")
IS_BACK = Sentence("{name} is back in state {number}.")
IS_BROKEN_THERE = Sentence("It is broken:")
TO_UNDO_THIS = Sentence("To take this back: {command}")

# What the housekeeping tells.
SAVES_DROPPED = Plural(
    "Saved state {numbers} of {id} is no longer kept: {reason:clause}.",
    "Saved states {numbers} of {id} are no longer kept: {reason:clause}.",
)
ON_ANOTHER_DRIVE = Sentence("the environment has moved to another drive")
POOL_GONE = Sentence("the folder {folder} is gone")
MISSING_FOR = Sentence("the environment has been missing for {days} days")
MACHINE_ABSENT = Sentence("its machine has not used this home folder for {days} days")
EDITS_RESCUED = Plural("Your file in {package} is now {paths}", "Your files in {package} are now {paths}")
BUILD_RESCUED = Sentence("The files of {package} may exist nowhere else, and are now in {folder}")
INDEX_DAMAGED = Sentence("The index of some kept files cannot be read, so `undo` cannot use them. They are in {folder}")

SPACE_HELD = Sentence("The files kept for `undo` hold {size}.")
KEPT_STATES = Plural("Kept for `undo`: state {numbers}, in {size}", "Kept for `undo`: states {numbers}, in {size}")
NOT_KEEPING = Sentence("Not kept for `undo`: {reason}")
TO_UNDO_UPGRADE = Sentence("To undo this upgrade:")
IS_KEPT = Sentence("kept")
OLDER_KEPT = Sentence("kept before this history begins")
SAME_RELEASES = Sentence("no package has another release")
NO_VARIABLES_SET = Sentence("`fix` has changed no variable for {name}")
VARIABLES_WILL_RETURN = Sentence("Undo takes back these changes to your variables:")
GOT_ENTRY = Sentence("{variable} was given {value}")
LOST_ENTRIES = Sentence("{variable} lost {entries}")
SET_ANEW = Sentence("{variable} has been set anew since then, and stays as it is.")
VARIABLES_ARE_BACK = Sentence("That is taken back. Open a new terminal.")
