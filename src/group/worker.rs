//! One serving loop on its own thread, as its group sees it.

use std::cell::OnceCell;
use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::{CloseServer, Serve};
use crate::error::explain;
use crate::extend::loop_local;
use crate::lock::lock;
use crate::net::{self, CloseReport};
use crate::on_drop::OnDrop;
use crate::stream::Transport;
use crate::{LoopThread, Promise, Remote, now, remote_promise, set_timeout};

/// On a worker's loop: its server, whose handles cannot travel in a job.
#[derive(Default)]
struct Serving(OnceCell<(net::Server, CloseServer)>);

/// How many more connections a worker can take, as its boss sees it.
pub(super) struct Room {
    counts: Mutex<Counts>,
    boss: Remote,
}

struct Counts {
    /// How many more connections its server has room for.
    free: usize,
    /// How many have been dealt to it, and have yet to reach its server.
    on_their_way: usize,
}

impl Counts {
    fn has_room(&self) -> bool {
        self.free > self.on_their_way
    }
}

impl Room {
    pub fn has_some(&self) -> bool {
        lock(&self.counts).has_room()
    }

    /// Counts a connection as on its way, until the result is dropped.
    pub fn reserve(self: &Arc<Self>) -> impl Sized + Send + use<> {
        lock(&self.counts).on_their_way += 1;
        let room = Arc::clone(self);
        OnDrop(move || room.change(|counts| counts.on_their_way -= 1))
    }

    fn change(&self, change: impl FnOnce(&mut Counts)) {
        let mut counts = lock(&self.counts);
        let was_full = !counts.has_room();
        change(&mut counts);
        if was_full && counts.has_room() {
            let _ = self.boss.execute(super::boss::accept_again); // If it has gone, nobody is waiting.
        }
    }
}

/// Dropping it stops the loop, and waits for that.
pub(super) struct Worker {
    /// `None` once it is being waited for.
    thread: Option<LoopThread>,
    remote: Remote,
    pub room: Arc<Room>,
}

impl Worker {
    pub fn start<S: Serve>(
        number: usize,
        build: Arc<impl Fn(usize) -> io::Result<S> + Send + Sync + 'static>,
        listener: Option<TcpListener>,
    ) -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        let thread = LoopThread::spawn_named(format!("worker {number}"))?;
        let counts = Mutex::new(Counts { free: usize::MAX, on_their_way: 0 });
        let room = Arc::new(Room { counts, boss: crate::remote().unref() });
        let mut worker =
            Self { remote: thread.remote().unref(), thread: Some(thread), room: Arc::clone(&room) };
        worker.remote().execute(move || {
            let built = build(number).and_then(|server| {
                let close: CloseServer = Rc::new(move |limit| server.close_within(limit));
                loop_local::<Serving>().0.get_or_init(|| (server.net(), close));
                if listener.is_none() {
                    server
                        .net()
                        .report_room_to(move |free| room.change(|counts| counts.free = free));
                }
                listener.map_or(Ok(()), |listener| server.net().listen_std(listener).map(drop))
            });
            let _ = report.send(built); // The group is waiting for it.
        })?;
        // No report means a panic, whose message comes with the loop's end.
        let built = started.recv().unwrap_or_else(|_| worker.stop());
        built
            .map(|()| worker)
            .map_err(|error| explain(format_args!("worker {number} failed to start"), error))
    }

    /// It does not keep the worker alive.
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    pub fn close_within(&mut self, limit: Duration) -> Promise<io::Result<CloseReport>> {
        let (send_report, report) = mpsc::channel();
        // If it has ended already, joining it says why.
        let _ = self.remote().execute(move || {
            let (Some((_, close)), began) = (loop_local::<Serving>().0.get().cloned(), now())
            else {
                return;
            };
            close(limit).then(move |closed| {
                let _ = send_report.send(closed);
                set_timeout(limit.saturating_sub(now() - began), crate::stop).unref();
            });
        });
        let Some(thread) = self.thread.take() else {
            return Promise::resolved(Ok(CloseReport::default()));
        };
        let (promise, resolver) = remote_promise();
        // Not on the pool: the workers may need all of that to finish.
        let join =
            move || resolver.resolve(thread.join().map(|()| report.try_recv().unwrap_or_default()));
        match std::thread::Builder::new().name("tidewheel-join".into()).spawn(join) {
            Ok(_) => promise,
            Err(error) => Promise::resolved(Err(explain("cannot wait for a worker", error))),
        }
    }

    fn stop(&mut self) -> io::Result<()> {
        self.thread.take().inspect(LoopThread::stop).map_or(Ok(()), LoopThread::join)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.stop(); // Its panics have been logged.
    }
}

/// Runs on the worker's thread.
pub(super) fn serve(connection: Box<dyn Transport>) {
    loop_local::<Serving>()
        .0
        .get()
        .inspect(|(server, _)| server.accept_transport(connection, None));
}

/// Runs on the worker's thread.
pub(super) fn make_room() {
    loop_local::<Serving>().0.get().inspect(|(server, _)| server.make_room());
}
