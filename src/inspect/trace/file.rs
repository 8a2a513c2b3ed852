//! The trace's file, which is whole at every moment.
//!
//! Ctrl-C gives a program no chance to finish a file. So each write ends with the time and the
//! closing brackets, and the next one starts on top of them. A thread does that every few
//! milliseconds, which also shows for how long a loop has been stuck in a callback. All the loops
//! of a process share the file.

use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::error::explain;
use crate::lock::lock;
use crate::on_drop::OnDrop;

const PATH_VARIABLE: &str = "TIDEWHEEL_TRACE";
const LIMIT_VARIABLE: &str = "TIDEWHEEL_TRACE_MAX_MIB";

/// Some hundreds of thousands of callbacks, which a browser still opens in seconds.
const MAX_MIB: u64 = 100;

/// The most that a sudden end can lose.
const FLUSH_PERIOD: Duration = Duration::from_millis(20);

/// Simulated callbacks take no time, so each event is given this much, or it could not be seen.
const SIMULATED_EVENT_NANOS: u64 = 100;

/// What comes before and after the events.
const JSON: (&str, &str) = ("[\n", "\n]\n");
const PAGE: (&str, &str) = (
    concat!(
        include_str!("page/page.html"),
        "<style>\n",
        include_str!("page/page.css"),
        "</style>\n<script>\n'use strict';\n",
        include_str!("page/model.js"),
        include_str!("page/timeline.js"),
        include_str!("page/hosts.js"),
        include_str!("page/steps.js"),
        "</script>\n<script type=\"application/json\" id=\"events\">[\n"
    ),
    "\n]</script>\n",
);

/// `None` until the process's first loop has looked at the environment.
static OUTPUT: Mutex<Option<Option<Arc<Output>>>> = Mutex::new(None);

thread_local! {
    /// `process::exit` drops no loop, but it does drop the thread-locals of the thread that calls it.
    static FLUSH_AT_EXIT: OnDrop<fn()> = const {
        OnDrop(|| lock(&OUTPUT).iter().flatten().for_each(|output| output.flush(&mut lock(&output.writer))))
    };
}

struct Output {
    began: Instant,
    /// Set when the file is full or cannot be written.
    over: AtomicBool,
    writer: Mutex<Writer>,
}

struct Writer {
    file: File,
    unwritten: Vec<u8>,
    written: u64,
    max_bytes: u64,
    ending: &'static str,
    tracks: u32,
    open_tracks: u32,
    /// Why the trace stopped early. Only a flush outside the loop's state may log it.
    complaint: Option<String>,
}

/// One loop's row in the trace.
pub(crate) struct Track {
    output: Arc<Output>,
    pub number: u32,
    last_id: Cell<u64>,
    /// The nanoseconds since a simulation began, which then take the place of real time.
    clock: Option<Rc<Cell<u64>>>,
}

/// `None` if no trace is wanted.
fn output() -> io::Result<Option<Arc<Output>>> {
    let mut shared = lock(&OUTPUT);
    if shared.is_none() {
        *shared = Some(Output::from_environment()?);
    }
    Ok(shared.clone().flatten())
}

#[cfg(feature = "sim")]
impl Track {
    pub fn is_wanted() -> io::Result<bool> {
        Ok(output()?.is_some())
    }

    pub fn for_host(name: &str, clock: Rc<Cell<u64>>) -> Option<Self> {
        Some(Self::new(output().ok()??, Some(clock), |_| name.to_owned()))
    }

    /// A message from this track to another. Viewers draw a *flow* only between two spans, so each
    /// of its ends gets a very short one.
    pub fn arrow(&self, name: &str, sent: u64, to: &Self, arrived: u64) {
        let id = (u64::from(self.number) << 32) | self.next_id();
        let details = json!({ "from": self.number, "sent": sent as f64 / 1000.0 });
        let (label, flow) = (Some(("message", name)), format!(r#","id":{id},"bp":"e""#));
        self.write_at(sent, 'X', label, r#","dur":0.05"#);
        self.write_at(sent, 's', label, &flow);
        to.write_at(arrived, 'X', label, &format!(r#","dur":0.05,"args":{details}"#));
        to.write_at(arrived, 'f', label, &flow);
        self.now();
    }
}

impl Track {
    /// `None` if no trace is wanted.
    pub fn open() -> io::Result<Option<Self>> {
        let thread = std::thread::current();
        let name = |number| format!("loop {number} ({})", thread.name().unwrap_or("thread"));
        Ok(output()?.map(|output| Self::new(output, None, name)))
    }

    fn new(
        output: Arc<Output>,
        clock: Option<Rc<Cell<u64>>>,
        name: impl Fn(u32) -> String,
    ) -> Self {
        let _ = FLUSH_AT_EXIT.try_with(|_| ());
        let number = {
            let mut writer = lock(&output.writer);
            writer.tracks += 1;
            writer.open_tracks += 1;
            writer.tracks
        };
        let track = Self { output, number, last_id: Cell::new(0), clock };
        track.write('M', Some(("meta", "thread_name")), Some(json!({ "name": name(number) })));
        track.flush(); // So that a program that dies at once still leaves a trace with a loop in it.
        track
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    pub fn begin(&self, category: &str, name: &str, details: Option<Value>) {
        self.write('B', Some((category, name)), details);
    }

    pub fn end(&self) {
        self.write('E', None, None);
    }

    pub fn instant(&self, category: &str, name: &str, details: Value) {
        self.write('i', Some((category, name)), Some(details));
    }

    pub fn flush(&self) {
        self.output.flush(&mut lock(&self.output.writer));
    }

    pub fn is_over(&self) -> bool {
        self.output.over.load(Ordering::Relaxed)
    }

    fn now(&self) -> u64 {
        let Some(clock) = &self.clock else { return self.output.now() };
        clock.update(|time| time + SIMULATED_EVENT_NANOS);
        clock.get()
    }

    fn write(&self, kind: char, label: Option<(&str, &str)>, details: Option<Value>) {
        let rest = details.map(|details| format!(r#","args":{details}"#));
        self.write_at(self.now(), kind, label, &rest.unwrap_or_default());
    }

    fn write_at(&self, at: u64, kind: char, label: Option<(&str, &str)>, rest: &str) {
        let mut writer = lock(&self.output.writer);
        if self.is_over() {
            return;
        }
        let mut event = format_event(at, self.number, kind, label, rest);
        if writer.written + (writer.unwritten.len() + event.len()) as u64 > writer.max_bytes {
            event = format_event(at, self.number, 'i', Some(("meta", "the trace is full")), "");
            writer.complaint = Some(format!("it is full; {LIMIT_VARIABLE} sets its size"));
            self.output.over.store(true, Ordering::Relaxed);
        }
        writer.unwritten.extend_from_slice(event.as_bytes());
        writer.unwritten.extend_from_slice(b",\n");
    }
}

impl Drop for Track {
    fn drop(&mut self) {
        self.flush();
        lock(&self.output.writer).open_tracks -= 1;
    }
}

impl Output {
    fn from_environment() -> io::Result<Option<Arc<Self>>> {
        let path = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
        if path.is_empty() {
            return Ok(None);
        }
        let (path, max_bytes) = (Path::new(&path), max_bytes()?);
        Self::create(path, max_bytes).map_err(|error| {
            explain(format_args!("cannot use {PATH_VARIABLE}={}", path.display()), error)
        })
    }

    fn create(path: &Path, max_bytes: u64) -> io::Result<Option<Arc<Self>>> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let (beginning, ending) = match extension.to_str() {
            Some("json") => JSON,
            Some("html" | "htm") => PAGE,
            _ => return Err(invalid("the name must end in .html or .json".into())),
        };
        // A child inherits the variable, and must not empty its parent's file.
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            log::warn!("not tracing: another process is writing {}", path.display());
            return Ok(None);
        }
        file.set_len(0)?;

        let unwritten = beginning.into();
        let writer = Writer {
            file,
            unwritten,
            written: 0,
            max_bytes,
            ending,
            tracks: 0,
            open_tracks: 0,
            complaint: None,
        };
        let output =
            Arc::new(Self { began: Instant::now(), over: false.into(), writer: writer.into() });
        let flusher = Arc::clone(&output);
        std::thread::Builder::new()
            .name("tidewheel-trace".into())
            .spawn(move || flusher.keep_flushing())?;
        Ok(Some(output))
    }

    fn now(&self) -> u64 {
        self.began.elapsed().as_nanos() as u64
    }

    fn keep_flushing(&self) {
        let complaint = loop {
            std::thread::sleep(FLUSH_PERIOD);
            let mut writer = lock(&self.writer);
            self.flush(&mut writer);
            if let Some(complaint) = writer.complaint.take() {
                break complaint;
            }
        };
        log::warn!("the trace has stopped: {complaint}");
    }

    fn flush(&self, writer: &mut Writer) {
        let events = std::mem::take(&mut writer.unwritten);
        if events.is_empty() && (writer.open_tracks == 0 || self.over.load(Ordering::Relaxed)) {
            return;
        }
        let ending =
            format_event(self.now(), 0, 'i', Some(("meta", "the trace ends")), "") + writer.ending;
        if let Err(error) = writer.append(events, &ending) {
            // As on a full disk. What had been written before can still be closed.
            let _ =
                writer.file.set_len(writer.written).and_then(|()| writer.append(vec![], &ending));
            writer.complaint = Some(error.to_string());
            self.over.store(true, Ordering::Relaxed);
        }
    }
}

impl Writer {
    fn append(&mut self, mut events: Vec<u8>, ending: &str) -> io::Result<()> {
        let length = events.len() as u64;
        events.extend_from_slice(ending.as_bytes());
        self.file.seek(SeekFrom::Start(self.written))?;
        self.file.write_all(&events)?;
        self.written += length;
        Ok(())
    }
}

/// `rest` is further members of the event, each with its comma.
fn format_event(
    at: u64,
    track: u32,
    kind: char,
    label: Option<(&str, &str)>,
    rest: &str,
) -> String {
    let micros = at as f64 / 1000.0;
    let mut event = format!(r#"{{"ph":"{kind}","ts":{micros:.3},"pid":1,"tid":{track}"#);
    if let Some((category, name)) = label {
        event += &format!(r#","cat":"{category}","name":{}"#, Value::from(name));
    }
    // In the page, a `<` in a file's name could end the script element.
    (event + rest).replace('<', "\\u003c") + "}"
}

fn max_bytes() -> io::Result<u64> {
    let Ok(text) = std::env::var(LIMIT_VARIABLE) else { return Ok(MAX_MIB << 20) };
    match text.trim().parse::<u32>() {
        Ok(mebibytes @ 1..) => Ok(u64::from(mebibytes) << 20),
        _ => Err(invalid(format!("{LIMIT_VARIABLE} must be a whole number above 0, not {text:?}"))),
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
