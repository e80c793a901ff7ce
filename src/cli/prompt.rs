//! Reading statements from standard input: at a prompt with a history if that is a terminal.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, Config, Editor};
use tailrace::{Error, ErrorKind, Result};
use tailrace_sql::{ends_with_semicolon, is_secret};

const HISTORY_FILE: &str = ".tailrace_history";
const HISTORY_ENTRIES: usize = 1000;

pub(super) struct Prompt {
    /// `None` unless a person is typing.
    editor: Option<Editor<(), FileHistory>>,
    history: Option<PathBuf>,
    has_ended: bool,
}

impl Prompt {
    pub(super) fn new() -> Result<Self> {
        let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
        let open = || {
            // The prompt stays on the terminal when the results go to a file.
            let config =
                Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY_ENTRIES)?;
            let mut editor = Editor::with_config(config.build())?;
            // There is none the first time, and the prompt works without one.
            history.iter().for_each(|file| drop(editor.load_history(file)));
            Ok::<_, ReadlineError>(editor)
        };
        let editor = io::stdin().is_terminal().then(open).transpose().map_err(unreadable)?;
        Ok(Self { editor, history, has_ended: false })
    }

    pub(super) fn is_interactive(&self) -> bool {
        self.editor.is_some()
    }

    /// The text up to the next closing semicolon at the end of a line, or up to the end of the input.
    pub(super) fn statements(&mut self) -> Result<Option<String>> {
        let mut typed = String::new();
        while !self.has_ended {
            match self.line(typed.trim().is_empty()) {
                Ok(line) => {
                    typed += &line;
                    if line.contains(';') && ends_with_semicolon(&typed) {
                        self.remember(typed.trim());
                        return Ok(Some(typed));
                    }
                }
                Err(ReadlineError::Interrupted) => typed.clear(),
                Err(ReadlineError::Eof) => self.has_ended = true,
                Err(error) => return Err(unreadable(error)),
            }
        }
        // A person who leaves in mid-statement does not want half of it run.
        Ok(Some(typed).filter(|rest| !self.is_interactive() && !rest.trim().is_empty()))
    }

    fn line(&mut self, is_first: bool) -> Result<String, ReadlineError> {
        if let Some(editor) = &mut self.editor {
            return Ok(editor.readline(if is_first { "tailrace> " } else { "     ...> " })? + "\n");
        }
        let mut line = String::new();
        if io::stdin().read_line(&mut line)? == 0 { Err(ReadlineError::Eof) } else { Ok(line) }
    }

    /// A statement of several lines is one entry. One that may hold a password is not written to the file.
    fn remember(&mut self, statements: &str) {
        if let Some(editor) = self.editor.as_mut().filter(|_| !is_secret(statements)) {
            let _ = editor.add_history_entry(statements);
            self.history.iter().for_each(|file| drop(editor.append_history(file)));
        }
    }
}

fn unreadable(error: ReadlineError) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot read standard input: {error}"))
}
