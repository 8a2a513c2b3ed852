//! The REPL, on a pipe and on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, channel};

use libtest_mimic::Trial;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use crate::scripts::guide_blocks;
use crate::support::{
    PATIENCE, Process, Runtime, ask, finish, folder_with, reply, under_mini_node,
};

pub fn trials() -> Vec<Trial> {
    under_mini_node![
        a_pipe_is_read_entry_by_entry,
        with_i_a_file_runs_first_and_the_end_of_input_exits,
        a_pasted_server_serves_while_the_prompt_waits,
        typing_ahead_and_history_work,
        ctrl_c_cancels_a_line_a_loop_a_wait_and_a_handler,
        every_way_out_restores_the_terminal,
        the_guides_session_happens,
    ]
}

fn a_pipe_is_read_entry_by_entry() {
    let session = [
        ("\u{FEFF}1 +\r\n2\r", "3"),
        ("_ * 2", "6"),
        ("const http = require('http'), a = {\n\n  b: 'c',\n}", "undefined"),
        ("{ a }", "{ a: { b: 'c' } }"),
        ("`one\ntwo` /* a\ncomment */", "'one\\ntwo'"),
        ("'open", "Uncaught SyntaxError: unexpected end of string"),
        ("nothing", "Uncaught ReferenceError: nothing is not defined"),
        ("throw new SyntaxError('mine')", "Uncaught SyntaxError: mine"),
        (
            "{ a: console.log('once'), b: undefined.c }",
            "once\nUncaught TypeError: cannot read property 'c' of undefined",
        ),
        ("[1,\n.break\n.unknown", "Invalid REPL keyword"),
        ("const late = await new Promise((done) => setTimeout(done, 5, 7))", "undefined"),
        ("process.nextTick(console.log, late)", "undefined\n7"),
        ("await Promise.reject(new Error('no'))", "Uncaught Error: no"),
        ("Promise.reject(8)", "Promise { <rejected> 8 }\nUncaught 8"),
        (
            "import net from 'net'",
            "Uncaught SyntaxError: the REPL is not a module: use require() or await import()",
        ),
        ("(await import('node:net')).default === net", "true"),
        (
            "void setTimeout(console.log, 5, 'the loop outlives the input')",
            "undefined\nthe loop outlives the input",
        ),
    ];
    let input = session.map(|(typed, _)| typed).join("\n");
    let expected = session.map(|(_, printed)| printed).join("\n") + "\n";
    assert_eq!(finish(&mut Runtime::Mini.command(), &input).success(), expected);

    let cut_short = finish(&mut Runtime::Mini.command(), "[1,\n").success();
    assert!(cut_short.contains("ended in the middle"), "{cut_short}");
}

fn with_i_a_file_runs_first_and_the_end_of_input_exits() {
    let folder = folder_with(&[("main.js", "globalThis.answer = 42; setInterval(() => {}, 1000)")]);
    let mut command = Runtime::Mini.command();
    let printed =
        finish(command.current_dir(&folder).args(["-i", "main.js"]), "answer\n").success();
    assert!(printed.ends_with("> 42\n> "), "{printed}");
}

/// What rustyline sends once the terminal is raw, and once it is not.
const PASTE_ON: &str = "\x1b[?2004h";
const PASTE_OFF: &str = "\x1b[?2004l";

struct Terminal {
    process: Process,
    keyboard: File,
    device: File,
    modes_before: String,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    fn open() -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and(unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let name = ptsname(&master, Vec::new()).unwrap();
        let device = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        let modes_before = format!("{:?}", tcgetattr(&device).unwrap());

        let mut command = Runtime::Mini.command();
        let copy = || device.try_clone().unwrap();
        command
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .stdin(copy())
            .stdout(copy())
            .stderr(copy());
        // SAFETY: it only makes two system calls. They let Ctrl-C become a signal, as under a shell.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let process = Process(command.spawn().unwrap());

        let (keyboard, (sender, output)) = (File::from(master), channel());
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut piece) {
                let _ = sender.send(piece[..length].to_vec());
            }
        });
        let mut terminal =
            Self { process, keyboard, device, modes_before, output, unread: Vec::new() };
        terminal.see_prompt("> ");
        terminal
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn paste(&mut self, text: &str) -> &mut Self {
        self.press(&format!("\x1b[200~{}\x1b[201~\r", text.replace('\n', "\r")))
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    fn see(&mut self, text: &str) -> String {
        loop {
            if let Some(at) =
                self.unread.windows(text.len()).position(|seen| seen == text.as_bytes())
            {
                let seen = Vec::from_iter(self.unread.drain(..at + text.len()));
                return String::from_utf8_lossy(&seen[..at]).into_owned();
            }
            let Ok(more) = self.output.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in {:?}", String::from_utf8_lossy(&self.unread));
            };
            self.unread.extend(more);
        }
    }

    #[track_caller]
    fn see_prompt(&mut self, prompt: &str) {
        self.see(PASTE_ON);
        self.see(prompt);
        assert!(!tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ICANON));
    }

    /// Waits for a line of output, and then for the prompt.
    #[track_caller]
    fn see_answer(&mut self, line: &str) {
        self.see(&format!("{line}\r\n"));
        self.see_prompt("> ");
    }

    /// Pastes a server with this handler, and returns its address.
    fn serve(&mut self, handler: &str) -> String {
        self.paste(&format!(
            "const http = require('http');\nconst server = http.createServer((req, res) => {{\n\t{handler}\n}})\n  \
            .listen(0, '127.0.0.1', () => console.log('port' + '=' + server.address().port));"
        ));
        self.see("port=");
        let address = format!("127.0.0.1:{}", self.see("\r\n"));
        self.see_prompt("> ");
        address
    }

    #[track_caller]
    fn see_exit(&mut self) -> ExitStatus {
        let status = self.process.wait();
        assert_eq!(format!("{:?}", tcgetattr(&self.device).unwrap()), self.modes_before);
        self.device.write_all(b"THE END").unwrap();
        let last = self.see("THE END");
        assert!(last.rfind(PASTE_OFF) > last.rfind(PASTE_ON), "{last:?}");
        status
    }
}

fn a_pasted_server_serves_while_the_prompt_waits() {
    let mut terminal = Terminal::open();
    let address = terminal.serve("console.log('saw', req.url); res.end('from the REPL');");
    terminal.press("40 + ").see("+ ");
    assert_eq!(reply(ask(&address, "/tide")), "200 - from the REPL");
    terminal.see("saw /tide\r\n> 40 + ");
    terminal.press("2\r").see_answer("42");

    terminal.press("\x04");
    assert!(terminal.see_exit().success());
}

fn typing_ahead_and_history_work() {
    let mut terminal = Terminal::open();
    terminal.press("function twice(n) {\r").see_prompt("... ");
    terminal.press("return n * 2 }\rlet é = 100\ré = twice(é)\r").see_answer("200");
    terminal.press("\x1b[A\r").see_answer("400");
}

fn ctrl_c_cancels_a_line_a_loop_a_wait_and_a_handler() {
    let mut terminal = Terminal::open();
    let address =
        terminal.serve("if (req.url === '/') res.end('ok'); else for (console.log('stuck'); ; );");
    terminal.press("[1,\r").see_prompt("... ");
    terminal.press("half\x03").see_prompt("> ");
    terminal.press("6 * 7\r").see_answer("42");

    terminal.press("console.log(1000 + 1); while (true) try {} catch {}\r").see("1001\r\n");
    terminal.press("\x03").see("interrupted");
    terminal.see_prompt("> ");

    terminal.press("await new Promise(() => console.log(1000 + 2))\r").see("1002\r\n");
    terminal.press("\x03").see_prompt("> ");

    let _stuck = ask(&address, "/stuck");
    terminal.see("stuck\r\n");
    terminal.press("\x03").see("interrupted");
    terminal.see_prompt("> ");
    assert_eq!(reply(ask(&address, "/")), "200 - ok");
}

fn every_way_out_restores_the_terminal() {
    for (keys, status) in [
        ("\x04", 0),
        (".exit\r", 0),
        ("process.exit(3)\r", 3),
        ("setTimeout(process.exit, 0, 4)\r", 4),
    ] {
        let mut terminal = Terminal::open();
        assert_eq!(terminal.press(keys).see_exit().code(), Some(status), "{keys:?}");
    }

    let mut terminal = Terminal::open();
    terminal.press("\x03").see_answer("type .exit)");
    assert!(terminal.press("\x03").see_exit().success());

    let mut terminal = Terminal::open();
    let _client = ask(&terminal.serve("console.log('last' + ' words'); process.exit(5);"), "/");
    terminal.see("last words");
    assert_eq!(terminal.see_exit().code(), Some(5));

    for signal in [Signal::TERM, Signal::HUP] {
        let mut terminal = Terminal::open();
        let _client = ask(&terminal.serve("for (console.log('stuck'); ; );"), "/");
        terminal.see("stuck\r\n");
        kill_process(Pid::from_child(&terminal.process.0), signal).unwrap();
        assert_eq!(terminal.see_exit().signal(), Some(signal.as_raw()));
    }
}

fn the_guides_session_happens() {
    let session = &guide_blocks("console")[0];
    let typed =
        |line: &str| Some(line.strip_prefix("> ").or(line.strip_prefix("... "))?.to_owned() + "\n");
    let input: String = session.lines().filter_map(typed).collect();
    let expected = Vec::from_iter(session.lines().filter(|line| typed(line).is_none()));
    let printed = finish(&mut Runtime::Mini.command(), &input).success();
    assert_eq!(Vec::from_iter(printed.lines()), expected);
}
