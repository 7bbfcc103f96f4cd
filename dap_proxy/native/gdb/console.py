"""The commands of gdb's that a user may not give, since they would take it out of the proxy's hands."""

import re

from dap_proxy.errors import UserError

# gdb takes any abbreviation that is unique, also behind a command that runs another.
_RESUMES = re.compile(
    r"(?:(?:(?:t\w*|fr?\w*) +ap\w*|t?faas|taas)(?: +(?:all|level|[-\d]\S*))* +"
    r"|w(?:ith?)? .*? -- +)*"
    r"(-exec-(?!arguments)\S*|-target-\S*|-gdb-exit|c|cont\w*|fg|[sn]i?|stepi?|nexti?|fin(ish?)?|u|unt\w*|adv\w*"
    r"|j|ju\w*|r|run?|starti?|sig\w*|k|ki\w*|q|qui\w*|exit?|det\w*|att?\w*|ret\w*|interr\w*|reverse-\S*)(\s|&|$)"
)
# Their output bypasses the machine interface, and may garble the reply.
_RUNS_SHELL = re.compile(r"[!|]|(she\w*|pipe?|make?)\b")
_READS_LINES = re.compile(
    r"(py|python|pi|python-interactive|gu|guile)$|(commands|define|document|if|while|compile)\b"
)


def check(text: str) -> None:
    if "\n" in text or "\r" in text:
        raise UserError("Send gdb one command at a time.")
    if _RESUMES.match(text):
        raise UserError("The editor's buttons run the program. gdb's own commands for that are off.")
    if _RUNS_SHELL.match(text):
        raise UserError("gdb's shell commands are off. Use a terminal.")
    if _READS_LINES.match(text):
        raise UserError("That gdb command reads more lines. Put them in a file, and use: source FILE")
