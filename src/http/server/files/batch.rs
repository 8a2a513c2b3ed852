//! One look-up for all the requests of a turn that want the same file.
//!
//! A look-up waits until the turn's requests have been read. So it begins after each request that it
//! serves has arrived, and none can get a file that had changed by then. Nothing is kept for a later
//! turn: this is no cache, and has nothing to expire.
//!
//! Opening, measuring, reading and closing a small file are much of the cost of serving it. With 128
//! clients and one file of 4 KiB, sharing them brings a request from 12.8 µs of CPU down to 7.8.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

use super::disk;
use super::lookup::{Found, Wanted};
use crate::extend::{Scope, loop_local};
use crate::{set_immediate, spawn};

type Callback = Box<dyn FnOnce(&io::Result<Found>)>;

#[derive(Default)]
struct Batch(RefCell<BTreeMap<Wanted, Vec<(Scope, Callback)>>>);

/// Calls `callback` with what `wanted` leads to, at some moment after this call.
#[track_caller]
pub(super) fn look_up(wanted: Wanted, callback: impl FnOnce(&io::Result<Found>) + 'static) {
    let batch = loop_local::<Batch>();
    let mut waiting = batch.0.borrow_mut();
    if waiting.is_empty() {
        set_immediate(look_up_all);
    }
    waiting.entry(wanted).or_default().push((Scope::capture(), Box::new(callback)));
}

fn look_up_all() {
    for (wanted, callbacks) in loop_local::<Batch>().0.take() {
        spawn(async move {
            let found = disk::run(move |wait| wanted.find(wait)).await;
            for (scope, callback) in callbacks {
                scope.enter(|| callback(&found));
            }
        });
    }
}
