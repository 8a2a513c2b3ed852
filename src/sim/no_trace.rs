//! What stands for `trace.rs` without the feature `trace`.

use super::tcp::{EndId, Segment};
use super::world::HostId;
use crate::inspect::inspector::Inspector;
use crate::timer::clock::Nanos;

#[derive(Default)]
pub(super) struct Trace(());

impl Trace {
    pub fn from_environment() -> std::io::Result<Self> {
        Ok(Self(()))
    }

    pub fn inspector_for(&self, _: HostId) -> Inspector {
        Inspector::default()
    }

    pub fn add_host(&mut self, _: &str, _: u64) {}
    pub fn set_time(&self, _: Nanos) {}
    pub fn segment_sent(&mut self, _: EndId, _: HostId, _: Nanos) {}
    pub fn segment_arrived(&mut self, _: EndId, _: HostId, _: Nanos, _: Segment) {}
    pub fn segments_lost(&mut self, _: EndId) {}
    pub fn datagram(&self, _: HostId, _: HostId, _: (Nanos, Nanos), _: Option<usize>) {}
    pub fn fault(&self, _: HostId, _: Option<HostId>, _: &str, _: Nanos) {}
}
