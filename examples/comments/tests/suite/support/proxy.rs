//! A TCP proxy that can fall silent, as a broken network does, and later deliver what it held.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use redis_link::testing::wait_until;

pub struct Proxy {
    pub port: u16,
    gate: Arc<Gate>,
}

#[derive(Default)]
struct Gate {
    state: Mutex<State>,
    opened: Condvar,
}

#[derive(Default)]
struct State {
    /// The text that shuts the gate, and how many times it may pass first.
    trigger: Option<(&'static str, usize)>,
    is_shut: bool,
    is_dropped: bool,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), gate: Arc::default() };
        let gate = Arc::clone(&proxy.gate);
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !gate.state.lock().unwrap().is_dropped) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
                for (from, to) in [(client, server), back] {
                    let gate = Arc::clone(&gate);
                    thread::spawn(move || gate.relay(from, to));
                }
            }
        });
        proxy
    }

    pub fn hang(&self) {
        self.gate.state.lock().unwrap().is_shut = true;
    }

    /// Lets `text` by `passes` times, and hangs with the next one undelivered.
    pub fn hang_at(&self, text: &'static str, passes: usize) {
        self.gate.state.lock().unwrap().trigger = Some((text, passes));
    }

    pub fn wait_until_hung(&self) {
        wait_until("the proxy hung", || self.gate.state.lock().unwrap().is_shut);
    }

    pub fn release(&self) {
        self.gate.state.lock().unwrap().is_shut = false;
        self.gate.opened.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.gate.state.lock().unwrap().is_dropped = true;
        self.release();
        let _ = TcpStream::connect(("127.0.0.1", self.port)); // Wakes the thread that accepts.
    }
}

impl Gate {
    fn relay(&self, mut from: TcpStream, mut to: TcpStream) {
        let (mut buffer, _) = ([0; 16 * 1024], to.set_nodelay(true));
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let mut state = self.state.lock().unwrap();
            if let Some((text, passes)) = state.trigger
                && String::from_utf8_lossy(&buffer[..length]).contains(text)
            {
                state.trigger = passes.checked_sub(1).map(|passes| (text, passes));
                state.is_shut |= passes == 0;
            }
            drop(self.opened.wait_while(state, |state| state.is_shut));
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    }
}
