//! Line editing. rustyline blocks, so it has a thread, and sends each line through a `Remote`.
//!
//! While it waits, the terminal is raw and the prompt is on the screen, but the loop goes on. So
//! whatever prints must put the prompt back, and whatever exits must put the terminal's modes back.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::MemHistory;
use rustyline::{ColorMode, Config, Editor};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use tidewheel::Remote;
use unicode_width::UnicodeWidthStr;

use super::Input;
use crate::engine::INTERRUPT;

/// How long the loop may ignore Ctrl-C or Ctrl-D before the callback that holds it is stopped.
const PATIENCE: Duration = Duration::from_millis(500);

/// The terminal's modes as they were found, and the way to ask the editor's thread for a line.
static TERMINAL: OnceLock<(Termios, Sender<String>)> = OnceLock::new();
static SCREEN: Mutex<Screen> =
    Mutex::new(Screen { prompt: String::new(), typed: None, opening: false });
static SCREEN_CHANGED: Condvar = Condvar::new();

struct Screen {
    prompt: String,
    /// The line being edited and the cursor's place in it, while they are shown.
    typed: Option<(String, usize)>,
    /// The editor has been asked for a line, and has yet to make the terminal raw.
    opening: bool,
}

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the editor. Returns false if there is no terminal that it can drive.
pub fn open() -> io::Result<bool> {
    // Forced, since otherwise `NO_COLOR` would keep the highlighter from being called.
    let config = Config::builder().auto_add_history(true).color_mode(ColorMode::Forced).build();
    let mut editor = Editor::with_history(config, MemHistory::new()).map_err(io::Error::other)?;
    // Only asked as a question. Its queue could stall the loop, and lose the last lines at an exit.
    if editor.create_external_printer().is_err() {
        return Ok(false);
    }
    editor.set_helper(Some(Observer));
    let (modes, (asker, prompts)) = (tcgetattr(io::stdin())?, mpsc::channel());
    TERMINAL.get_or_init(|| (modes, asker));

    let signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
    let (for_lines, for_signals) = (tidewheel::remote(), tidewheel::remote().unref());
    std::thread::spawn(move || read_lines(editor, &prompts, &for_lines));
    std::thread::spawn(move || watch_signals(signals, &for_signals));
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report_panic(panic);
    }));
    Ok(true)
}

/// Asks for a line. It returns once the terminal is raw, so that an exit cannot slip in before.
pub fn prompt(prompt: String) {
    let mut screen = screen();
    if TERMINAL.get().is_some_and(|(_, asker)| asker.send(prompt.clone()).is_ok()) {
        (screen.prompt, screen.opening) = (prompt, true);
        drop(SCREEN_CHANGED.wait_while(screen, |screen| screen.opening));
    }
}

/// Leaves the terminal as it was found.
pub fn restore() {
    if let Some((modes, _)) = TERMINAL.get() {
        // If these fail, the terminal has gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        let _ = rustix::io::write(io::stdout(), b"\x1b[?2004l"); // Bracketed paste: off.
    }
}

/// Has `write` print `bytes`, and keeps the prompt and the line being edited below them.
pub fn above_prompt(bytes: &[u8], write: impl Fn(&[u8])) {
    let screen = screen();
    let Some((line, cursor)) = &screen.typed else { return write(bytes) };
    let (before, after) = ([&screen.prompt, &line[..*cursor]].concat(), &line[*cursor..]);
    let columns = tcgetwinsize(io::stdout()).ok().map(|size| usize::from(size.ws_col));
    let columns = columns.filter(|columns| *columns > 0).unwrap_or(80);
    let rows: usize = before.split('\n').map(|row| row.width() / columns + 1).sum();
    let draw =
        |text: String| drop(io::stdout().write_all(text.as_bytes()).and(io::stdout().flush()));

    draw(format!("{}\r\x1b[J", "\x1b[A".repeat(rows - 1))); // Up to the prompt, and erase.
    write(bytes);
    let new_line = if bytes.ends_with(b"\n") { "" } else { "\n" };
    draw(format!("{new_line}{before}\x1b7{after}\x1b8")); // The cursor is saved, and put back.
}

fn read_lines(
    mut editor: Editor<Observer, MemHistory>,
    prompts: &Receiver<String>,
    to_loop: &Remote,
) {
    let mut next = prompts.recv().ok();
    while let Some(prompt) = next {
        let read = editor.readline(&prompt);
        let (typed, _) = set_typed(None).unwrap_or_default();
        let input = match read {
            Ok(line) => Input::Line(line),
            Err(ReadlineError::Interrupted) => Input::Cancel(typed),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                eprintln!("That input is not UTF-8.");
                Input::Line(String::new())
            }
            Err(_) => Input::End,
        };
        let is_urgent = !matches!(input, Input::Line(_));
        send(to_loop, input);
        next = prompts.recv_timeout(PATIENCE).ok().or_else(|| {
            INTERRUPT.fetch_or(is_urgent, Ordering::Relaxed);
            prompts.recv().ok()
        });
        INTERRUPT.store(false, Ordering::Relaxed);
    }
}

/// On a thread, because a script that never returns would keep the loop from hearing them.
fn watch_signals(mut signals: Signals, to_loop: &Remote) {
    for signal in &mut signals {
        if signal == SIGINT {
            INTERRUPT.store(true, Ordering::Relaxed);
            send(to_loop, Input::Interrupt);
        } else {
            restore();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}

fn send(to_loop: &Remote, input: Input) {
    // This fails only while the process is ending.
    let _ = to_loop.execute(move || {
        INTERRUPT.store(false, Ordering::Relaxed);
        input.deliver();
    });
}

fn set_typed(typed: Option<(String, usize)>) -> Option<(String, usize)> {
    let mut screen = screen();
    screen.opening = false;
    SCREEN_CHANGED.notify_one();
    std::mem::replace(&mut screen.typed, typed)
}

/// rustyline shows its highlighter the line after every key. This one only takes note of it.
struct Observer;

impl Highlighter for Observer {
    fn highlight_char(&self, line: &str, cursor: usize, _: CmdKind) -> bool {
        set_typed(Some((line.to_owned(), cursor)));
        false
    }
}

impl rustyline::completion::Completer for Observer {
    type Candidate = String;
}

impl rustyline::hint::Hinter for Observer {
    type Hint = String;
}

impl rustyline::validate::Validator for Observer {}
impl rustyline::Helper for Observer {}
