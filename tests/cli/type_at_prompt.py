"""Usage: type_at_prompt.py PROGRAM KEYS... Types each KEYS at a prompt of `PROGRAM sql`, and prints the screen."""

import os
import pty
import sys

# A terminal gets this when the program starts to read a line.
READY = b"\x1b[?2004h"

child, terminal = pty.fork()
if child == 0:
    os.execve(sys.argv[1], [sys.argv[1], "sql"], {"HOME": os.getcwd(), "TERM": "xterm"})
screen = b""
for prompts, keys in enumerate(sys.argv[2:], start=1):
    while screen.count(READY) < prompts:
        screen += os.read(terminal, 4096)
    os.write(terminal, keys.encode())
sys.stdout.write(screen.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
