//! Testing a pipeline with no socket: the real thing, over a transport in memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use super::{Channel, Pipeline};
use crate::stream::{Socket, Transport};
use crate::{EventLoop, OnPanic, Watcher};

/// Runs one pipeline on a loop of its own, with a virtual clock. Each method lets the pipeline
/// do all that it can, and returns the bytes that it wrote meanwhile. A panic in a stage passes through.
pub struct TestBed<M> {
    wire: Rc<RefCell<Wire>>,
    channel: Channel<M>,
    event_loop: EventLoop,
}

#[derive(Default)]
struct Wire {
    socket: Option<Watcher>,
    incoming: VecDeque<u8>,
    peer_ended: bool,
    written: Vec<u8>,
}

impl<M: 'static> TestBed<M> {
    /// Fails if this thread already has a loop.
    #[track_caller]
    pub fn new(pipeline: Pipeline<M>) -> io::Result<Self> {
        let event_loop = EventLoop::builder().virtual_clock().on_panic(OnPanic::Unwind).build()?;
        let wire = Rc::<RefCell<Wire>>::default();
        let channel = pipeline.attach(Socket::new(Memory(Rc::clone(&wire))));
        Ok(Self { wire, channel, event_loop })
    }

    /// The peer sends `bytes`.
    pub fn feed(&self, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        self.wire.borrow_mut().incoming.extend(bytes.as_ref());
        self.settle()
    }

    /// The peer finishes sending.
    pub fn end(&self) -> Vec<u8> {
        self.wire.borrow_mut().peer_ended = true;
        self.settle()
    }

    /// Time passes.
    pub fn advance(&self, time: Duration) -> Vec<u8> {
        let mut written = self.settle();
        self.event_loop.advance(time);
        written.extend(self.settle());
        written
    }

    /// The channel, to write to or close from outside.
    pub fn channel(&self) -> Channel<M> {
        self.channel
    }

    /// Whether this side has closed, or begun to.
    pub fn is_closed(&self) -> bool {
        !self.channel.socket().is_writable()
    }

    fn settle(&self) -> Vec<u8> {
        self.wire.borrow().socket.inspect(Watcher::run_again);
        while self.event_loop.turn(Some(Duration::ZERO)).expect("polling nothing cannot fail")
            && self.event_loop.has_work_ready()
        {}
        std::mem::take(&mut self.wire.borrow_mut().written)
    }
}

struct Memory(Rc<RefCell<Wire>>);

impl Transport for Memory {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.0.borrow_mut().socket = Some(watcher);
        Ok(())
    }

    fn close(&mut self, _: Watcher) {}

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut wire = self.0.borrow_mut();
        if wire.incoming.is_empty() && !wire.peer_ended {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            wire.incoming.read(buffer)
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.borrow_mut().written.write_vectored(parts)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn take_news(&mut self) -> bool {
        true
    }
}
