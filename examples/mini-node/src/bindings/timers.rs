//! Ticks, timers and immediates: the whole idea of a binding, at its smallest.

use std::time::Duration;

use rquickjs::{Function, Result};
use tidewheel::{Immediate, Timer, set_immediate, set_interval, set_timeout};

use super::Native;
use crate::engine::{callback, next_tick};
use crate::values::Handle;

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    native.add("nextTick", next_tick)?;

    native.add("startTimer", |function: Function<'js>, millis: u64, repeats: bool| {
        let (run, delay) = (callback(function), Duration::from_millis(millis));
        Handle(if repeats { set_interval(delay, move |_| run()) } else { set_timeout(delay, run) })
    })?;
    native.add("cancelTimer", |Handle::<Timer>(timer)| timer.cancel())?;
    native.add("refTimer", |Handle::<Timer>(timer), referenced: bool| {
        let _ = if referenced { timer.reref() } else { timer.unref() };
    })?;

    native.add("startImmediate", |function| Handle(set_immediate(callback(function))))?;
    native.add("cancelImmediate", |Handle::<Immediate>(immediate)| immediate.cancel())?;
    native.add("refImmediate", |Handle::<Immediate>(immediate), referenced: bool| {
        let _ = if referenced { immediate.reref() } else { immediate.unref() };
    })
}
