//! A development server: it reruns a build when its sources change, serves the result, and reloads
//! the browser. It needs Unix.
//!
//!     cargo run --features watch --example dev_server -- ADDRESS SOURCES OUTPUT COMMAND
//!
//! The shell runs `COMMAND` in the folder `SOURCES`. `OUTPUT` is served, and is not watched even if
//! it lies in `SOURCES`. Neither are `target`, `node_modules` and hidden names. To try it, put an
//! `index.html` in a folder `site`, and pass `127.0.0.1:8000 site site/dist 'cp *.html dist'`.

#[cfg(unix)]
mod support;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", unix::start)
}

#[cfg(not(unix))]
fn main() {
    eprintln!("error: this example needs Unix, for its process groups");
}

#[cfg(unix)]
mod unix {
    use std::cell::{Cell, RefCell};
    use std::io;
    use std::net::SocketAddr;
    use std::os::unix::process::CommandExt;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};
    use std::rc::Rc;
    use std::time::{Duration, UNIX_EPOCH};

    use tidewheel::fs::{self, WatchOptions};
    use tidewheel::http::{self, Folder, Request, Response};
    use tidewheel::process::{self, Child, Signal};
    use tidewheel::{Emitter, set_rearmable_timeout};

    /// Changes that come closer together than this, as in a checkout, share one build.
    const QUIET_TIME: Duration = Duration::from_millis(100);

    struct Site {
        sources: PathBuf,
        output: PathBuf,
        command: String,
        build: Cell<Option<Child>>,
        /// Names the latest good build. A page reloads when it hears of another than its own, so one
        /// that was loading or disconnected at the time catches up.
        version: RefCell<String>,
        built: Emitter<()>,
    }

    pub fn start(address: &str) -> io::Result<Option<SocketAddr>> {
        let [sources, output, command] = &std::env::args().skip(2).collect::<Vec<_>>()[..] else {
            return Err(io::Error::other("usage: dev_server ADDRESS SOURCES OUTPUT COMMAND"));
        };
        let resolve = |path: &str| {
            let explain = |error| io::Error::other(format!("cannot use {path}: {error}"));
            std::fs::canonicalize(path).map_err(explain)
        };
        let sources = resolve(sources)?;
        let _ = std::fs::create_dir_all(output); // If this fails, so does the next line.
        let (output, command) = (resolve(output)?, command.clone());
        let (build, version, built) = Default::default();
        let site = Rc::new(Site { sources, output, command, build, version, built });
        site.watch()?;

        let (folder, served) =
            (Folder::open(&site.output)?.cache_control("no-cache"), site.clone());
        let server = http::create_server(move |req, res| match req.path() {
            "/.events" => served.send_events(res),
            _ => served.send_file(req, res, &folder),
        });
        // The build has a process group of its own, which the terminal's Ctrl-C does not reach.
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let site = Rc::clone(&site);
            process::on_signal(signal, move |_| {
                site.kill_build();
                tidewheel::stop();
            })?;
        }
        Ok(server.listen(address)?.local_addr())
    }

    impl Site {
        fn watch(self: &Rc<Self>) -> io::Result<()> {
            let mut options = WatchOptions::new().ignore("target").ignore_if(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.starts_with('.') || name == "node_modules"
            });
            if self.output.starts_with(&self.sources) {
                options = options.ignore(&self.output);
            }
            let site = Rc::clone(self);
            let rebuild = set_rearmable_timeout(QUIET_TIME, move |_| site.rebuild());
            options.watch(&self.sources)?.on_change(move |_| rebuild.refresh());
            Ok(())
        }

        fn rebuild(self: &Rc<Self>) {
            self.kill_build();
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(&self.command).current_dir(&self.sources).process_group(0);
            // Its pipe keeps the child open, and so its group within reach, while any job of it runs.
            let child = match process::spawn(shell.stdin(Stdio::null()).stdout(Stdio::piped())) {
                Ok(child) => child,
                Err(error) => return log::error!("{error}"),
            };
            child.stdout().expect("it was piped").on_line(|line| println!("{}", line.text()));
            self.build.set(Some(child));
            let site = Rc::clone(self);
            child.on_exit(move |status| match status {
                _ if site.build.get() != Some(child) => log::info!("a newer build has taken over"),
                Ok(status) if status.success() => {
                    let time = UNIX_EPOCH.elapsed().unwrap_or_default();
                    site.version.replace(time.as_nanos().to_string());
                    site.built.emit(());
                    log::info!("built");
                }
                Ok(status) => log::error!("the build has failed, with {status}"),
                Err(error) => log::error!("{error}"),
            });
        }

        fn kill_build(&self) {
            if let Some(Err(error)) = self.build.take().map(|child| child.kill_group(Signal::KILL))
            {
                log::error!("cannot end the last build: {error}");
            }
        }

        fn send_events(self: &Rc<Self>, res: Response) {
            res.header("Content-Type", "text/event-stream").header("Cache-Control", "no-store");
            let (site, stream) = (Rc::clone(self), res.clone());
            let send =
                move |_: &()| _ = stream.write(format!("data: {}\n\n", site.version.borrow()));
            send(&());
            let (built, listener) = (self.built.clone(), self.built.on(send));
            res.on_abort(move || _ = built.off(listener));
        }

        /// A page gets the script that reloads it. All else, errors included, is left to the folder.
        fn send_file(&self, req: Request, res: Response, folder: &Folder) {
            let script = format!(
                "<script>new EventSource('/.events').onmessage = \
                 (event) => event.data === '{}' || location.reload();</script>",
                self.version.borrow()
            );
            let (output, folder) = (self.output.clone(), folder.clone());
            tidewheel::spawn(async move {
                let Some(mut page) = read_page(&output, &req).await else {
                    return folder.serve(&req, &res);
                };
                page.extend(script.bytes());
                res.header("Content-Type", "text/html; charset=utf-8");
                res.header("Cache-Control", "no-store").end(page);
            });
        }
    }

    /// The HTML file that `req` asks for, if it lies inside `output` and is not hidden.
    async fn read_page(output: &Path, req: &Request) -> Option<Vec<u8>> {
        let mut name = percent_encoding::percent_decode_str(req.path()).decode_utf8().ok()?;
        if name.ends_with('/') {
            name += "index.html";
        }
        if req.method() != "GET" || !name.ends_with(".html") {
            return None;
        }
        let path = fs::canonicalize(output.join(name.trim_start_matches('/'))).await.ok()?;
        let mut parts = path.strip_prefix(output).ok()?.iter();
        if parts.any(|part| part.as_encoded_bytes().starts_with(b".")) {
            return None;
        }
        fs::read(path).await.ok()
    }
}
