"""Usage: watch_terminal.py TEXT PROGRAM ARGUMENTS... Prints the screen once it shows TEXT, then interrupts the program."""

import contextlib
import os
import pty
import signal
import sys

PATIENCE_SECONDS = 120

child, terminal = pty.fork()
if child == 0:
    os.execve(sys.argv[2], sys.argv[2:], {"TERM": "xterm"})
signal.alarm(PATIENCE_SECONDS)
screen = b""
while sys.argv[1].encode() not in screen:
    screen += os.read(terminal, 4096)
sys.stdout.write(screen.decode(errors="replace"))
os.kill(child, signal.SIGINT)
with contextlib.suppress(OSError):
    while os.read(terminal, 4096):
        pass
os.waitpid(child, 0)
