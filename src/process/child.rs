//! Child processes.
//!
//! A child has two endings. *Exit* is when its process ends. *Close* is when its output has ended
//! too, which can be much later if it left a job running that shares its pipes.

use std::cell::RefCell;
use std::io;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::rc::Rc;

use super::output::{Awaiting, ChildOutput};
use super::{Signal, input, reaper};
use crate::error::explain;
use crate::extend::Scope;
use crate::extend::unreferenced_promise;
use crate::extend::{has_loop, loop_local};
use crate::stream::outcomes::{Outcomes, forgotten};
use crate::stream::{Socket, copy_error};
use crate::{Promise, Readiness, Resolver, Watch, Watcher};

/// The most that [`output`] collects from each of a child's two streams.
pub const MAX_OUTPUT_BYTES: usize = 256 * 1024 * 1024;

/// Starts `command`. Each of its streams that is `Stdio::piped()` becomes a socket.
///
/// ```
/// use std::process::{Command, Stdio};
///
/// # tidewheel::run(|| {
/// let child = tidewheel::process::spawn(Command::new("echo").arg("hello").stdout(Stdio::piped()))?;
/// child.stdout().unwrap().on_line(|line| println!("it says {}", line.text()));
/// child.on_close(|status| println!("it has finished: {status:?}"));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let state = Rc::new(RefCell::new(State::default()));
    let child = Child(Watcher::new(Rc::clone(&state)));
    let mut start = || {
        crate::error::refuse_if_simulated("a child process")?;
        let mut state = state.borrow_mut();
        let process = state.process.insert(command.spawn()?);
        let (id, stdin, stdout, stderr) =
            (process.id(), process.stdin.take(), process.stdout.take(), process.stderr.take());
        // A child that cannot be watched must not run on unseen.
        reaper::watch_for_exit(process, move || child.reap())
            .inspect_err(|_| _ = process.kill())?;
        state.id = id;
        state.stdin = stdin.map(input::to_child).transpose()?;
        state.stdout = stdout.map(|pipe| ChildOutput::new(pipe, child.0)).transpose()?;
        state.stderr = stderr.map(|pipe| ChildOutput::new(pipe, child.0)).transpose()?;
        Ok(child)
    };
    let started = Scope::capture().enter(&mut start);
    started.map_err(|error| {
        child.0.close();
        explain(format_args!("cannot run {}", command.get_program().display()), error)
    })
}

/// Runs `command` with no input, and resolves to its status and all that it printed. Giving up a
/// wait for that, as a timeout does, kills the child.
#[track_caller]
pub fn output(command: &mut Command) -> Promise<io::Result<Output>> {
    let child =
        match spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped())) {
            Ok(child) => child,
            Err(error) => return Promise::resolved(Err(error)).describe_errors(),
        };
    let collect =
        |pipe: Option<Socket>| pipe.expect("it was piped above").bytes_up_to(MAX_OUTPUT_BYTES);
    let (status, stdout, stderr) = (child.wait(), collect(child.stdout()), collect(child.stderr()));
    let pipes = [child.stdout(), child.stderr()];
    let output = crate::spawn(async move {
        let (stdout, stderr, status) = (stdout.await, stderr.await, status.await);
        Ok(Output { stdout: stdout?, stderr: stderr?, status: status? })
    });
    output.describe_errors().cancel_on_give_up(move || {
        let _ = child.kill(Signal::KILL); // It fails only if the child has become another user's.
        pipes.iter().flatten().for_each(Socket::destroy);
    })
}

/// A handle to a child process, which keeps the loop alive until it closes. Dropping the handle
/// does nothing: the child runs on, and is always reaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Child(Watcher);

type History = Outcomes<Closed, 16_384>;
type Waiting = Vec<Resolver<io::Result<ExitStatus>>>;

/// What is remembered of a child after its close.
struct Closed {
    status: io::Result<ExitStatus>,
    streams: Streams,
}

#[derive(Clone, Copy, Default)]
struct Streams {
    stdin: Option<Socket>,
    stdout: Option<Socket>,
    stderr: Option<Socket>,
}

#[derive(Default)]
struct State {
    /// `None` once it has been reaped, after which its id may belong to a stranger.
    process: Option<std::process::Child>,
    id: u32,
    stdin: Option<Socket>,
    stdout: Option<ChildOutput>,
    stderr: Option<ChildOutput>,
    /// An error if something else in the process reaped it first.
    status: Option<io::Result<ExitStatus>>,
    waiting_for_exit: Waiting,
    waiting_for_close: Waiting,
    is_unreferenced: bool,
    closed: bool,
}

impl Child {
    /// Its process id, until it has closed.
    pub fn id(&self) -> Option<u32> {
        self.with_state(|state| state.id)
    }

    /// Its input, if that was piped. It is closed when the child exits.
    pub fn stdin(&self) -> Option<Socket> {
        self.streams().stdin
    }

    /// Its output, if that was piped. It can still be read after the child has exited and closed.
    pub fn stdout(&self) -> Option<Socket> {
        self.streams().stdout
    }

    /// Like [`stdout`](Self::stdout), for its errors.
    pub fn stderr(&self) -> Option<Socket> {
        self.streams().stderr
    }

    /// Resolves when it has exited, or at once if it has.
    pub fn wait(&self) -> Promise<io::Result<ExitStatus>> {
        self.wait_in(|state| state.status.is_none().then_some(&mut state.waiting_for_exit))
    }

    /// Calls `listener` when it has exited. Some of its output may be yet to come.
    #[track_caller]
    pub fn on_exit(&self, listener: impl FnOnce(io::Result<ExitStatus>) + 'static) {
        self.wait().then(listener);
    }

    /// Calls `listener` when it has exited and its output has ended. Data listeners have had all of
    /// it by then, and what nobody is reading is kept for later.
    #[track_caller]
    pub fn on_close(&self, listener: impl FnOnce(io::Result<ExitStatus>) + 'static) {
        self.wait_in(|state| (!state.closed).then_some(&mut state.waiting_for_close))
            .then(listener);
    }

    /// Sends it `signal`, unless it has exited.
    pub fn kill(&self, signal: Signal) -> io::Result<()> {
        match self
            .with_state(|state| state.process.as_ref().map(rustix::process::Pid::from_child))
            .flatten()
        {
            Some(id) => Ok(rustix::process::kill_process(id, signal.0)?),
            None => Ok(()),
        }
    }

    /// Sends `signal` to the child and to all that it has started, which may hold its pipes open long
    /// after its own exit. For that it must lead a process group: start it with
    /// [`process_group(0)`](std::os::unix::process::CommandExt::process_group).
    pub fn kill_group(&self, signal: Signal) -> io::Result<()> {
        let Some((id, has_exited)) = self.with_state(|state| (state.id, state.status.is_some()))
        else {
            return Ok(());
        };
        // No new process gets the id of a group that still has members.
        let group = rustix::process::Pid::from_raw(id as i32).ok_or(io::ErrorKind::NotFound)?;
        match rustix::process::kill_process_group(group, signal.0) {
            Err(rustix::io::Errno::SRCH) if has_exited => Ok(()),
            Err(rustix::io::Errno::SRCH) => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the child leads no process group: start it with `.process_group(0)`",
            )),
            sent => Ok(sent?),
        }
    }

    /// Lets the loop end while the child runs, and while its pipes are open.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    fn set_referenced(&self, referenced: bool) -> Self {
        self.with_state(|state| {
            if !self.0.is_closed() {
                state.is_unreferenced = !referenced;
                let pipes = state.outputs().map(|output| output.socket).chain(state.stdin);
                pipes.for_each(|pipe| _ = pipe.0.set_referenced(referenced));
                self.0.run_again();
            }
        });
        Self(self.0.set_referenced(referenced))
    }

    fn streams(&self) -> Streams {
        let open = self.with_state(|state| state.streams());
        open.or_else(|| self.remembered(|closed| closed.streams)).unwrap_or_default()
    }

    fn remembered<R>(&self, read: impl FnOnce(&Closed) -> R) -> Option<R> {
        has_loop().then(loop_local::<History>)?.find(self.0, read)
    }

    /// Collects the status of a child that has exited.
    fn reap(&self) {
        self.with_state(|state| {
            let Some(mut process) = state.process.take() else { return };
            state.status = Some(process.wait());
            state.outputs().for_each(ChildOutput::note_exit);
            for resolver in std::mem::take(&mut state.waiting_for_exit) {
                resolver.resolve(state.copy_status());
            }
            self.0.run_again();
        });
    }

    fn wait_in(
        &self,
        list: fn(&mut State) -> Option<&mut Waiting>,
    ) -> Promise<io::Result<ExitStatus>> {
        let (promise, resolver) = unreferenced_promise();
        let waiting = self.with_state(|state| match list(state) {
            Some(list) => list.push(resolver),
            None => resolver.resolve(state.copy_status()),
        });
        let remembered = || self.remembered(|closed| copy_status(&closed.status));
        match waiting {
            Some(()) => promise,
            None => Promise::resolved(remembered().unwrap_or_else(|| Err(forgotten("child")))),
        }
    }

    fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> Option<R> {
        self.0.get::<RefCell<State>>().map(|state| action(&mut state.borrow_mut()))
    }
}

impl State {
    fn outputs(&self) -> impl Iterator<Item = &ChildOutput> {
        self.stdout.iter().chain(&self.stderr)
    }

    fn streams(&self) -> Streams {
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|it| Some(it.as_ref()?.socket));
        Streams { stdin: self.stdin, stdout, stderr }
    }

    fn copy_status(&self) -> io::Result<ExitStatus> {
        copy_status(
            self.status.as_ref().ok_or_else(|| io::Error::other("the child never started"))?,
        )
    }
}

impl Watch for RefCell<State> {
    fn kind(&self) -> &'static str {
        "child"
    }

    fn detail(&self) -> String {
        format!("process {}", self.borrow().id)
    }

    /// After the exit, the events of its output pipes come here.
    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.borrow().outputs().for_each(|output| output.socket.read_what_is_left());
        watcher.run_again();
    }

    /// After the exit, and whenever an output has made progress since.
    fn on_run_again(&self, watcher: Watcher) {
        let state = self.borrow();
        if state.status.is_some() {
            state.stdin.inspect(Socket::destroy);
            let awaited: Vec<_> = state.outputs().map(ChildOutput::wind_down).collect();
            // A writer that waits for a reader holds up the other output too, perhaps for ever.
            let is_held_up = awaited.contains(&Awaiting::Reader);
            watcher.set_referenced(!state.is_unreferenced && !is_held_up);
            for output in state.outputs().filter(|_| is_held_up) {
                output.socket.unref();
            }
            if awaited.iter().all(|it| *it == Awaiting::Nothing) {
                watcher.close();
            }
        }
    }

    fn on_close(&self, watcher: Watcher) {
        let mut state = self.borrow_mut();
        let closed = Closed { status: state.copy_status(), streams: state.streams() };
        loop_local::<History>().remember(watcher, closed);
        state.closed = true;
        for resolver in std::mem::take(&mut state.waiting_for_close) {
            resolver.resolve(state.copy_status());
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            reaper::reap_in_background(process);
        }
    }
}

fn copy_status(status: &io::Result<ExitStatus>) -> io::Result<ExitStatus> {
    status.as_ref().copied().map_err(copy_error)
}
