//! The guide says what its programs print, quotes the source and links to it. All of that must hold.

use std::io::{BufRead, BufReader, Lines, PipeReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use crate::inspect::trace::{outline, record};
use crate::support::{PATIENCE, example_command};

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn pages() -> Vec<(PathBuf, String)> {
    let files = [files_in("docs/guide"), files_in("docs/guide/exercises")].concat();
    let pages = files.into_iter().filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn chapters() -> Vec<(PathBuf, String)> {
    pages().into_iter().filter(|(path, _)| name_of(path).starts_with(char::is_numeric)).collect()
}

/// The last chapter's code and output are checked by its package, since only that has the program.
fn chapters_with_examples() -> impl Iterator<Item = (PathBuf, String)> {
    chapters().into_iter().filter(|(path, _)| !name_of(path).contains("mini-node"))
}

fn name_of(page: &Path) -> &str {
    page.file_stem().unwrap().to_str().unwrap()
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

    /// Compares only what comes before the first digit.
    fn expect_start(&mut self, expected: &str) {
        let line = self.output.next().expect(expected).unwrap();
        assert_eq!(line.split(char::is_numeric).next(), expected.split(char::is_numeric).next());
    }

    /// Does what `command` would do in the second terminal, and returns what it would print.
    fn call(&mut self, command: &str, expects_silence: bool) -> String {
        let command = command.strip_prefix("sleep 0.2; ").map_or(command, |rest| {
            std::thread::sleep(Duration::from_millis(200));
            rest
        });
        let mut stream = TcpStream::connect(self.address.as_ref().unwrap()).unwrap();
        let patience = if expects_silence { Duration::from_secs(1) } else { PATIENCE };
        stream.set_read_timeout(Some(patience)).unwrap();
        let request = match command.split(' ').collect::<Vec<_>>()[..] {
            ["echo", line, "|", "nc", "-w1", "localhost", "8000"] => format!("{line}\n"),
            ["sleep", _, "|", "nc", "localhost", "8000", "&"] => String::new(),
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
            let outcome = stream.read_to_string(&mut reply);
            assert_eq!(outcome.is_err(), expects_silence, "{command}: {outcome:?}");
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
#[cfg(target_os = "linux")] // Other systems differ in their buffers and in the order of events.
fn its_commands_print_what_it_shows() {
    let mut programs = 0;
    for (_, page) in chapters_with_examples() {
        let mut terminal = None::<Terminal>;
        for (comment, block) in blocks(&page, "console") {
            let (commands, printed): (Vec<_>, Vec<_>) =
                block.lines().partition(|line| line.starts_with("$ "));
            let example = commands.first().and_then(|line| line.split_once(" --example "));
            if let Some((_, example)) = example {
                terminal = Some(Terminal::run(example));
                programs += 1;
            }
            let terminal = terminal.as_mut().unwrap();
            if example.is_none() && !commands.is_empty() {
                let replies: String = commands
                    .iter()
                    .map(|line| terminal.call(&line[2..], printed.is_empty()))
                    .collect();
                assert_eq!(replies.lines().collect::<Vec<_>>(), printed);
                continue;
            }
            match comment {
                "<!-- The numbers vary. -->" => {
                    printed.iter().for_each(|it| terminal.expect_start(it))
                }
                _ => printed.iter().for_each(|line| terminal.expect(line)),
            }
            if terminal.address.is_none() {
                assert!(terminal.output.next().is_none(), "it prints more than {block}");
                assert!(terminal.program.wait().unwrap().success());
            }
        }
    }
    assert_eq!(programs, 21);
}

#[test]
fn its_code_is_quoted_from_files_that_are_compiled() {
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    let mut excerpts = 0;
    for (chapter, page) in chapters_with_examples() {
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
    assert!(excerpts >= 50);
}

#[test]
fn its_links_lead_to_files() {
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?}: {link}");
            if !anchor.is_empty() {
                let text = std::fs::read_to_string(target).unwrap().to_lowercase();
                let heading = format!("#-{anchor}\n");
                assert!(
                    text.replace('.', "").replace(' ', "-").contains(&heading),
                    "{path:?}: {link}"
                );
            }
        }
    }
}

#[test]
fn each_chapter_asks_answers_and_leads_to_the_next() {
    let contents = std::fs::read_to_string("docs/guide/README.md").unwrap();
    let chapters = chapters();
    for ((path, page), number) in chapters.iter().zip(1..) {
        assert!(page.starts_with(&format!("# {number}. ")), "{path:?}");
        assert!(contents.contains(name_of(path)) && page.contains("**Predict"), "{path:?}");
        let (questions, answers) =
            page.split_once("## Questions").unwrap().1.split_once("<details>").unwrap();
        let count = |list: &str| list.lines().filter(|it| it.starts_with(char::is_numeric)).count();
        assert!(count(questions) > 0 && count(questions) == count(answers), "{path:?}");
        let last_line = page.lines().last().unwrap();
        let leads_on = last_line.contains(&format!("]({:02}-", number + 1));
        assert!(leads_on || number == chapters.len(), "{path:?}");
    }
}

#[test]
fn each_exercise_has_a_chapter_that_points_to_it() {
    let (chapters, solutions) = (chapters(), files_in("docs/guide/exercises/solutions"));
    assert_eq!(solutions.len(), 10);
    for solution in solutions {
        let end_of_link = format!("-{})", name_of(&solution));
        assert!(chapters.iter().any(|(_, page)| page.contains(&end_of_link)), "{solution:?}");
    }
}

#[test]
#[ignore = "needs strace"]
fn real_peers_strace_prints_what_the_guide_shows() {
    // Versions of strace print the arguments differently, so only names and results are compared.
    fn calls(log: &str) -> Vec<(&str, &str)> {
        let calls =
            log.lines().filter_map(|it| Some((it.split_once('(')?.0, it.rsplit_once(" = ")?.1)));
        calls
            .map(|(name, result)| {
                (name.trim_end_matches("_pwait").trim_end_matches("_wait"), result)
            })
            .collect()
    }
    let page = std::fs::read_to_string("docs/guide/02-epoll.md").unwrap();
    let options = blocks(&page, "sh")[0].1.split(' ').skip(1).take(2);
    let mut strace = Command::new("strace");
    let output =
        strace.args(options).arg(example_command("readiness").get_program()).output().unwrap();
    let (real, shown) = (String::from_utf8(output.stderr).unwrap(), blocks(&page, "strace")[0].1);
    // The first call gives a descriptor, whose number depends on those that were inherited.
    assert_eq!(calls(&real)[1..], calls(shown)[1..]);
}

#[test]
#[cfg(target_os = "linux")] // Other systems may report the three sockets in another order.
fn its_trace_of_three_requests_is_the_real_one() {
    let page = std::fs::read_to_string("docs/guide/12-three-requests.md").unwrap();
    let real = outline(&record("three_requests"));
    let shown = blocks(&page, "trace")[0].1;
    assert!(real[real.find("turn 1").unwrap()..].starts_with(shown), "{real}");
}
