//! The source around each line that a trace names, for a page that steps like a debugger.
//!
//! A trace may be passed around, so it holds source only on request.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Origin;

const VARIABLE: &str = "TIDEWHEEL_TRACE_SOURCE";

/// A callback's body mostly follows the line that registers it, so more is shown after than before.
const LINES_BEFORE: usize = 4;
const LINES_AFTER: usize = 13;

#[derive(Default)]
pub(super) struct Sources {
    embedded: HashSet<(&'static str, u32)>,
    /// `None` for a file that cannot be read.
    files: HashMap<&'static str, Option<String>>,
}

impl Sources {
    /// `None` unless the environment asks for source.
    pub fn from_environment() -> Option<Self> {
        let value = std::env::var(VARIABLE).unwrap_or_default().trim().to_ascii_lowercase();
        (!matches!(&*value, "" | "0" | "no" | "off" | "false")).then(Self::default)
    }

    /// The lines around `origin`, the first time that it is asked for. There are none if the file is missing.
    pub fn excerpt(&mut self, origin: Origin) -> Option<Value> {
        self.embedded.insert((origin.file(), origin.line())).then_some(())?;
        let text = self.files.entry(origin.file()).or_insert_with(|| read(origin.file()));
        let skipped = (origin.line() as usize).saturating_sub(LINES_BEFORE + 1);
        let lines = text.iter().flat_map(|text| text.lines()).skip(skipped);
        let lines: Vec<_> = lines.take(LINES_BEFORE + 1 + LINES_AFTER).collect();
        Some(json!({ "first_line": skipped + 1, "lines": lines }))
    }
}

/// The compiler names a file from its workspace's root, which is at or above the package that Cargo
/// has started, and most often at or above the current folder.
fn read(file: &str) -> Option<String> {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let starts: Vec<_> = package.into_iter().chain(std::env::current_dir()).collect();
    let mut folders = starts.iter().flat_map(|start| Path::ancestors(start));
    folders.find_map(|folder| std::fs::read_to_string(folder.join(file)).ok())
}
