//! The guide says what its programs print, quotes the source and links to it. All of that must hold.

use std::io::{BufRead, BufReader, Lines, PipeReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Child;

use crate::inspect::trace::{outline, record};
use crate::support::{PATIENCE, example_command};

/// The last chapter's package checks it, since only that has the program.
fn chapters() -> Vec<(PathBuf, String)> {
    let pages = std::fs::read_dir("docs/guide").unwrap().map(|entry| entry.unwrap().path());
    let own = pages.filter(|path| !path.ends_with("10-mini-node.md"));
    own.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block in `language`, with the line before it.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<(&'a str, &'a str)> {
    let parts: Vec<_> = page.split("```").collect();
    let fenced = parts.chunks_exact(2).filter_map(|pair| {
        let body = pair[1].strip_prefix(language)?.strip_prefix('\n')?;
        Some((pair[0].lines().last().unwrap_or(""), body))
    });
    fenced.collect()
}

/// The words of a line, less the ports and durations, which differ from run to run.
fn words(line: &str) -> Vec<&str> {
    let varies = |word: &str| {
        let is_duration = word.trim_end_matches([',', 'm', 'µ', 's']).parse::<f64>().is_ok();
        word.starts_with("127.0.0.1:") || (is_duration && word.contains('s'))
    };
    line.split_whitespace().map(|word| if varies(word) { "_" } else { word }).collect()
}

/// The first terminal: an example, with its output and its log together.
struct Terminal {
    program: Child,
    output: Lines<BufReader<PipeReader>>,
    /// For a server.
    address: Option<String>,
    background: Vec<TcpStream>,
}

impl Terminal {
    fn run(example: &str) -> Self {
        let (output, input) = std::io::pipe().unwrap();
        let mut command = example_command(example);
        command.arg("127.0.0.1:0").env_remove("RUST_LOG");
        let program = command.stdout(input.try_clone().unwrap()).stderr(input).spawn().unwrap();
        Self { program, output: BufReader::new(output).lines(), address: None, background: vec![] }
    }

    fn expect(&mut self, expected: &str) {
        let line = self.output.next().expect(expected).unwrap();
        assert_eq!(words(&line), words(expected));
        if let Some(address) = line.strip_prefix("listening on ") {
            self.address = Some(address.into());
        }
    }

    /// Does what `command` would do in the second terminal, and returns what it would print.
    fn call(&mut self, command: &str) -> String {
        let mut stream = TcpStream::connect(self.address.as_ref().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = match command.split(' ').collect::<Vec<_>>()[..] {
            ["echo", line, "|", "nc", "-w1", "localhost", "8000"] => format!("{line}\n"),
            ["curl", url] | ["curl", "-s", url, "&"] => {
                format!("GET {} HTTP/1.0\r\n\r\n", url.strip_prefix("localhost:8000").unwrap())
            }
            _ => panic!("this test does not know the command {command}"),
        };
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        if command.ends_with('&') {
            self.background.push(stream);
        } else {
            stream.shutdown(Shutdown::Write).unwrap();
            stream.read_to_string(&mut reply).unwrap();
        }
        reply.rsplit("\r\n\r\n").next().unwrap().into()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}

#[test]
fn its_commands_print_what_it_shows() {
    let mut programs = 0;
    for (_, page) in chapters() {
        let mut terminal = None::<Terminal>;
        for (_, block) in blocks(&page, "console") {
            let (commands, printed): (Vec<_>, Vec<_>) =
                block.lines().partition(|line| line.starts_with("$ "));
            let example = commands.first().and_then(|line| line.split_once("cargo run --example "));
            if let Some((_, example)) = example {
                terminal = Some(Terminal::run(example));
                programs += 1;
            }
            let terminal = terminal.as_mut().unwrap();
            if example.is_none() && !commands.is_empty() {
                let replies: String =
                    commands.iter().map(|line| terminal.call(&line[2..])).collect();
                assert_eq!(replies.lines().collect::<Vec<_>>(), printed);
                continue;
            }
            printed.iter().for_each(|line| terminal.expect(line));
            if terminal.address.is_none() {
                assert!(terminal.output.next().is_none(), "it prints more than {block}");
                assert!(terminal.program.wait().unwrap().success());
            }
        }
    }
    assert_eq!(programs, 10);
}

#[test]
fn its_code_is_quoted_from_files_that_are_compiled() {
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    let mut excerpts = 0;
    for (chapter, page) in chapters() {
        for (comment, code) in blocks(&page, "rust") {
            let file = comment.trim_start_matches("<!-- ").trim_end_matches(" -->");
            let source = squeeze(&std::fs::read_to_string(file).expect(comment));
            code.split("// ...").fold(&source[..], |rest, piece| {
                let found = rest.split_once(&squeeze(piece));
                found.unwrap_or_else(|| panic!("{chapter:?}: {file} does not have {piece}")).1
            });
            excerpts += 1;
        }
    }
    assert!(excerpts >= 10);
}

#[test]
fn its_links_lead_to_files() {
    for (chapter, page) in chapters() {
        for link in page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            let exists = Path::new("docs/guide").join(link).exists();
            assert!(exists || link.starts_with("https:"), "{chapter:?}: {link}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")] // Other systems may report the three sockets in another order.
fn its_trace_of_three_requests_is_the_real_one() {
    let page = std::fs::read_to_string("docs/guide/06-three-requests.md").unwrap();
    let real = outline(&record("three_requests"));
    let shown = blocks(&page, "trace")[0].1;
    assert!(real[real.find("turn 1").unwrap()..].starts_with(shown), "{real}");
}
